use std::panic;

use fastrand::Rng;

use super::*;

fn damage(bytes: &mut Vec<u8>, donor: &[u8], random: &mut Rng) {
    let span = |length: usize, random: &mut Rng| {
        let start = random.usize(..=length);
        start..length.min(start + random.usize(..24))
    };
    let place = span(bytes.len(), random);
    match (random.u8(..4), bytes.get_mut(place.start)) {
        (0, Some(byte)) => *byte = random.u8(..),
        (1, Some(byte)) => *byte ^= 1 << random.u8(..8),
        (2, _) => drop(bytes.drain(place)),
        _ => drop(bytes.splice(place.start..place.start, donor[span(donor.len(), random)].iter().copied())),
    }
}

fn try_damaged_seeds(property: &Property, count: usize) {
    let (seeds, mut random, mut accepted) = ((property.seeds)(), Rng::with_seed(5083), 0);
    for index in 0..count {
        let (mut settings, mut bytes) = seeds[index % seeds.len()].clone();
        if index >= seeds.len() {
            settings[random.usize(..3)] = random.u8(..);
            for _ in 0..random.usize(..4) {
                damage(&mut bytes, &seeds[random.usize(..seeds.len())].1, &mut random);
            }
        }
        let outcome = panic::catch_unwind(|| (property.accepts)(settings, &bytes));
        let is_accepted = outcome.unwrap_or_else(|_| panic!("with {settings:?}, {}", bytes.escape_ascii()));
        assert!(is_accepted || index >= seeds.len(), "seed {index} is refused");
        accepted += usize::from(is_accepted);
    }
    assert!((count / 10..count * 9 / 10).contains(&accepted), "{accepted} of {count} is too one-sided");
}

#[test]
fn frames_are_read_alike_however_they_are_cut() {
    try_damaged_seeds(&FRAMES, 5000);
}

#[test]
fn deflate_round_trips_within_its_limit() {
    try_damaged_seeds(&DEFLATE, 1000);
}

#[test]
fn requests_are_read_alike_however_they_are_cut() {
    try_damaged_seeds(&HTTP, 3000);
}

#[test]
fn cbor_round_trips_within_its_limits() {
    try_damaged_seeds(&CBOR, 3000);
}

#[test]
fn json_round_trips_within_its_limits() {
    try_damaged_seeds(&JSON, 3000);
}

#[test]
fn archives_unpack_only_into_their_folder() {
    try_damaged_seeds(&LAR, 300);
}

#[test]
fn forms_are_read_alike_however_they_are_cut() {
    try_damaged_seeds(&MULTIPART, 3000);
}

#[test]
fn events_are_read_alike_however_they_are_cut() {
    try_damaged_seeds(&EVENTS, 3000);
}

#[test]
fn a_brokers_replies_are_read_alike_however_they_are_cut() {
    try_damaged_seeds(&RESP, 3000);
}

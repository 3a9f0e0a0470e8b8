#![no_main]

use lapps_properties::EVENTS;

libfuzzer_sys::fuzz_target!(init: EVENTS.sow(env!("CARGO_MANIFEST_DIR")), |input: &[u8]| EVENTS.check(input));

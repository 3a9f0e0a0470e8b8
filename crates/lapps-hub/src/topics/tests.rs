use std::time::{Duration, Instant};

use super::*;

const MINUTE: Duration = Duration::from_secs(60);
const KEEPS_THREE: TopicOptions = TopicOptions { history: 3, expire: MINUTE, is_latest: false };

#[derive(Clone, Default)]
struct Record(Arc<Mutex<Vec<(Audience, News)>>>);

impl Workers for Record {
    fn post(&self, audience: &Audience, news: News, _: Option<usize>) {
        if !audience.is_empty() {
            self.0.lock().push((audience.clone(), news));
        }
    }

    fn load(&self, worker: usize) -> Load {
        [Load::Light, Load::Heavy, Load::Full][worker]
    }
}

fn hub(kept_bytes_max: usize) -> (Arc<Hub>, Record) {
    let record = Record::default();
    (Hub::new("test", record.clone(), kept_bytes_max, None), record)
}

fn member(id: u64) -> Member {
    Member { worker: 0, id }
}

fn message(payload: &[u8]) -> Message {
    Message { format: Format::Binary, payload: payload.into(), except: None }
}

fn subscribe(
    hub: &Hub,
    topic: &str,
    id: u64,
    recall: Option<Recall>,
) -> Result<(Position, Vec<u8>), TopicError> {
    let wish = Subscription { options: KEEPS_THREE, recall, ..Subscription::default() };
    let Subscribed { position, kept, .. } = hub.subscribe(topic, member(id), &wish, || true)?;
    Ok((position, kept.iter().map(|it| it.message.payload[0]).collect()))
}

#[test]
fn a_position_recalls_exactly_what_followed_it_or_is_a_gap() {
    let (hub, _) = hub(usize::MAX);
    let positions = Vec::from_iter((0..6).map(|number| {
        let (position, _) = subscribe(&hub, "a", 1, None).unwrap();
        hub.publish("a", KEEPS_THREE, message(&[number]), None).unwrap();
        position
    }));
    let since = |id, position| subscribe(&hub, "a", id, Some(Recall::Since(position))).map(|it| it.1);
    assert_eq!(since(2, Some(positions[3])), Ok(vec![3, 4, 5]));
    assert_eq!(since(3, Some(positions[5])), Ok(vec![5]));
    assert_eq!(since(3, Some(positions[5])), Ok(vec![]), "it is subscribed already");
    assert_eq!(since(3, Some(positions[3])), Err(TopicError::Gap), "they would come out of order");
    assert_eq!(since(1, Some(positions[0])), Ok(vec![]), "it was sent them all, though some are gone");
    let foreign = [4, 7, u64::MAX]
        .map(|number| Some(Position { tag: positions[0].tag ^ u64::from(number == 4), number }));
    for position in foreign.into_iter().chain([Some(positions[2]), None]) {
        assert_eq!(since(4, position), Err(TopicError::Gap));
    }
    assert_eq!(subscribe(&hub, "a", 4, Some(Recall::Last(2))).unwrap().1, [4, 5]);
    assert_eq!(positions[4].to_string().parse(), Ok(positions[4]));
}

#[test]
fn a_topic_goes_with_its_last_subscriber_or_when_its_history_has_expired() {
    let (hub, _) = hub(usize::MAX);
    hub.subscribe("plain", member(1), &Subscription::default(), || true).unwrap();
    subscribe(&hub, "kept", 1, None).unwrap();
    hub.publish("kept", KEEPS_THREE, message(b"x"), None).unwrap();
    hub.publish("unheard", TopicOptions::default(), message(b"x"), None).unwrap();
    hub.sweep(Instant::now() + 2 * MINUTE);
    assert_eq!(hub.topic_count(), 2);
    hub.forget(member(1));
    let closed = hub.subscribe("plain", member(1), &Subscription::default(), || false);
    assert_eq!(closed.err(), Some(TopicError::MemberIsGone));
    hub.sweep(Instant::now());
    assert_eq!(hub.topic_count(), 1);
    hub.sweep(Instant::now() + 2 * MINUTE);
    assert_eq!((hub.topic_count(), hub.kept_bytes.load(std::sync::atomic::Ordering::Relaxed)), (0, 0));
}

#[test]
fn idle_histories_give_way_first_and_a_history_has_a_size() {
    let (hub, _) = hub(100_000);
    subscribe(&hub, "busy", 1, None).unwrap();
    (0..3).for_each(|_| drop(hub.publish("busy", KEEPS_THREE, message(&[0; 1000]), None)));
    (0..5000).for_each(|number| drop(hub.publish(&number.to_string(), KEEPS_THREE, message(b"x"), None)));
    let kept = |hub: &Hub| hub.history("busy", Recall::Last(9)).unwrap().len();
    assert!((50..120).contains(&hub.topic_count()) && kept(&hub) == 3);

    let (hub, _) = self::hub(usize::MAX);
    for (bytes, count) in [(7 << 20, 1), (7 << 20, 2), (7 << 20, 2), (17 << 20, 1)] {
        hub.publish("busy", KEEPS_THREE, message(&vec![0; bytes]), None).unwrap();
        assert_eq!(kept(&hub), count);
    }
}

#[test]
fn a_snapshot_of_the_subscribers_stays_as_it_was_and_a_full_worker_refuses() {
    let (hub, record) = hub(usize::MAX);
    let publish = || hub.publish("a", TopicOptions::default(), message(b"x"), None).map(|it| it.congested);
    for (worker, outcome) in [Ok(None), Ok(Some(1)), Err(TopicError::Overloaded)].into_iter().enumerate() {
        hub.subscribe("a", Member { worker, id: 7 }, &Subscription::default(), || true).unwrap();
        assert_eq!(publish(), outcome);
    }
    hub.forget(member(7));
    assert_eq!(Vec::from_iter(record.0.lock().iter().map(|it| it.0[&0].len() + it.0.len())), [2, 3]);
}

#[test]
fn presence_counts_a_user_once_and_gathers_its_changes() {
    let (hub, record) = hub(usize::MAX);
    let json = |text: &str| lapps_doc::json::decode(text.as_bytes()).unwrap();
    let rounds = std::cell::Cell::new(0);
    let changes = || {
        hub.announce_presence(Instant::now() + MINUTE * (1 + rounds.replace(rounds.get() + 1)));
        let news = std::mem::take(&mut *record.0.lock()).into_iter();
        Vec::from_iter(news.filter_map(|it| {
            if let News::Presence(_, changes) = it.1 { Some((*changes).clone()) } else { None }
        }))
    };
    for (id, name) in [(1, "ann"), (2, "bob"), (3, "bob")] {
        let user = User::of(json(&format!(r#"{{"id": "{name}"}}"#)));
        hub.subscribe("a", member(id), &Subscription { user, ..Subscription::default() }, || true).unwrap();
    }
    assert_eq!(changes(), [json(r#"{"joined": [{"id": "ann"}, {"id": "bob"}], "left": []}"#)]);
    hub.forget(member(2));
    assert_eq!((changes(), hub.presence("a").unwrap().len()), (vec![], 2));
    hub.unsubscribe("a", member(3));
    assert_eq!(changes(), [json(r#"{"joined": [], "left": ["bob"]}"#)]);
}

#[test]
fn a_batch_of_changes_waits_for_its_audience_and_for_the_last_batch() {
    let ((hub, record), start) = (hub(usize::MAX), Instant::now());
    let join = |id: u64| {
        let user = User::of(Value::object(vec![("id".into(), id.to_string().as_str().into())]).unwrap());
        hub.subscribe("a", member(id), &Subscription { user, ..Subscription::default() }, || true).unwrap();
    };
    let batches_by = |milliseconds| {
        hub.announce_presence(start + Duration::from_millis(milliseconds));
        record.0.lock().len()
    };
    (0..10_000).for_each(join);
    assert_eq!(batches_by(0), 1);
    join(10_000);
    assert_eq!(batches_by(1000), 1, "the first batch has not been delivered");
    assert_eq!(batches_by(2000), 2);
    record.0.lock().clear();
    join(10_001);
    assert_eq!([batches_by(2200), batches_by(2300)], [0, 1]);
}

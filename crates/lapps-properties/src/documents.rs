//! A decoded document is what another decoder sees, keeps to its limits, and survives both codecs.

use lapps_doc::{Container, DEPTH_MAX, Emitter, Scalar, Sink, Text, Value, WEIGHT_MAX, cbor, json};
use lapps_proto::rpc::{Encoding, Envelope, Rejection, WithParams};

use crate::{Property, Settings};

pub const CBOR: Property = Property { name: "cbor", accepts: accepts_cbor, seeds: cbor_seeds };
pub const JSON: Property = Property { name: "json", accepts: accepts_json, seeds: json_seeds };

const SAMPLES: [&str; 6] = [
    "[0.1,-12.375,9007199254740993.0,0.000000000000000001,123456789012345678,-9223372036854775809,1e+2,-0,1.0E-2]",
    r#"["","a","abc","abcd","abc\tefg","abcdefgh","abcdefghi\"","\/\b\f\r\u001f\u007f\u00e9\\ and sixteen more bytes"]"#,
    r#"{"lapps":1,"method":"login","params":[{"name":"a string that is too long to lie in its slot"}]}"#,
    r#"[null,true,false,0,-1,255,65536,18446744073709551615,-9223372036854775808,0.5,-0.0,1e-7,1E300]"#,
    "\u{feff} {\"b\": [[], {}],\r\n\"a\": \"é\\u0000\\n\\ud83d\\ude00\", \"b\": {\"\": 1}}",
    "12.5",
];

fn accepts_cbor([spare, shared, limit]: Settings, bytes: &[u8]) -> bool {
    let outcome = cbor::decode(bytes, WEIGHT_MAX);
    check_message(Encoding::Cbor, bytes, outcome.as_ref().ok());

    // NaN differs from itself, so encodings are compared.
    let essence = |value: &Value| (cbor::to_vec(value), value.weight());
    let (spare, kept) = (sample(spare), sample(shared));
    let spare = if shared % 2 == 0 { spare } else { Value::array(vec![kept.clone(), spare]).unwrap() };
    let over_spare = cbor::decode_over(spare, bytes, WEIGHT_MAX);
    assert_eq!(over_spare.as_ref().map(essence), outcome.as_ref().map(essence));
    assert_eq!(kept, sample(shared));

    match &outcome {
        Ok(value) => {
            let other = ciborium::de::from_reader_with_recursion_limit(bytes, DEPTH_MAX + 1).unwrap();
            assert_eq!(print(value, 0), print(&from_ciborium(other), 0));
            check_value(value, limit, |weight_max| cbor::decode(bytes, weight_max).ok());
        }
        Err(error) => assert!(error.offset <= bytes.len()),
    }
    outcome.is_ok()
}

fn accepts_json([indent, _, limit]: Settings, text: &[u8]) -> bool {
    let (outcome, other) = (json::decode(text), serde_json::from_slice::<serde_json::Value>(text));
    check_message(Encoding::Json, text, outcome.as_ref().ok());
    assert_eq!(json::feed(text, &mut Values::default()).err(), outcome.clone().err());
    match &outcome {
        Ok(value) => {
            let printed = print(value, usize::from(indent % 3));
            assert_eq!(json::decode(printed.as_bytes()).as_ref(), Ok(value));
            assert!(
                other
                    .into_iter()
                    .all(|it| it == serde_json::from_str::<serde_json::Value>(&printed).unwrap())
            );
            check_value(value, limit, |weight_max| json::decode_within(text, weight_max).ok());
        }
        Err(error) => {
            assert!(other.is_err(), "{error}");
            let line = text.split(|byte| *byte == b'\n').nth(error.line - 1).unwrap();
            assert!((1..=line.len() + 1).contains(&error.column), "{error}");
        }
    }
    outcome.is_ok()
}

fn check_value(value: &Value, limit: u8, decode_within: impl Fn(usize) -> Option<Value>) {
    assert!(depth(value) <= DEPTH_MAX);
    let bytes = cbor::to_vec(value);
    assert!(bytes.len() <= value.weight());
    assert_eq!(cbor::to_vec(&cbor::decode(&bytes, value.weight()).unwrap()), bytes);
    let text = print(value, 0);
    assert_eq!(print(&json::decode_within(text.as_bytes(), value.weight()).unwrap(), 0), text);

    // JSON has no form for some floats, and the document's codec writes those as null.
    assert!(emitted::<json::Json>(value).is_none_or(|it| it == text.as_bytes()));
    assert_eq!(emitted::<json::Json>(value).is_some(), is_finite(value));
    assert_eq!(emitted::<cbor::Cbor>(value).as_ref(), Some(&bytes));

    assert_eq!(decode_within(value.weight() - 1), None);
    assert!(decode_within(value.weight() + usize::from(limit)).is_none_or(|it| cbor::to_vec(&it) == bytes));
}

/// A sink is fed the value that the decoder builds, or both refuse it. So is the envelope, and a refusal can be sent.
fn check_message(encoding: Encoding, bytes: &[u8], decoded: Option<&Value>) {
    let (mut whole, mut envelope, mut params) = (Values::default(), Envelope::default(), Values::default());
    let outcome = encoding.feed(bytes, &mut whole);
    assert_eq!(outcome, encoding.feed(bytes, &mut envelope));
    let rejection = match (outcome, decoded) {
        (Ok(()), Some(message)) => {
            assert_eq!(encodings(&whole.values), [cbor::to_vec(message)]);
            let mut beside = Envelope::default();
            encoding.feed(bytes, &mut WithParams(&mut beside, &mut params)).unwrap();
            assert_eq!(
                (beside.check(true), beside.param_count),
                (envelope.check(true), envelope.param_count)
            );
            params.values.drain(..params.values.len() - envelope.param_count);
            let expected =
                if let Some(Value::Array(items)) = message.get("params") { &items[..] } else { &[] };
            assert_eq!(
                (encodings(&params.values), envelope.param_count),
                (encodings(expected), expected.len())
            );
            assert_eq!(envelope.check(true), Envelope::of(message).check(true));
            envelope.check(true).err().map(Rejection::Invalid)
        }
        (Err(error), None) => Some(error.into()),
        (outcome, _) => panic!("the decoder gives {decoded:?}, and the feed {outcome:?}"),
    };
    assert!(rejection.is_none_or(|it| encoding.write(&it.reply(), &mut Vec::new()).is_ok()));
}

fn emitted<E: Emitter>(value: &Value) -> Option<Vec<u8>> {
    let (mut bytes, count) = (Vec::new(), value.member_count().unwrap_or(0));
    let (container, members) = match value {
        Value::Array(items) => (Container::Array, Vec::from_iter(items.iter().map(|item| (None, item)))),
        Value::Object(members) => {
            (Container::Object, members.iter().map(|(key, it)| (Some(key), it)).collect())
        }
        Value::Null => return E::scalar(&mut bytes, Scalar::Null).map(|()| bytes),
        Value::Bool(it) => return E::scalar(&mut bytes, Scalar::Bool(*it)).map(|()| bytes),
        Value::Unsigned(it) => return E::scalar(&mut bytes, Scalar::Unsigned(*it)).map(|()| bytes),
        Value::Signed(it) => return E::scalar(&mut bytes, Scalar::Signed(*it)).map(|()| bytes),
        Value::Float(it) => return E::scalar(&mut bytes, Scalar::Float(*it)).map(|()| bytes),
        Value::String(it) => return E::scalar(&mut bytes, Scalar::Text(it)).map(|()| bytes),
    };
    E::open(&mut bytes, container, count);
    for (key, member) in members {
        key.map_or(Some(()), |key| E::key(&mut bytes, key))?;
        bytes.extend(emitted::<E>(member)?);
        E::end_member(&mut bytes);
    }
    E::close(&mut bytes, container, count);
    Some(bytes)
}

fn is_finite(value: &Value) -> bool {
    match value {
        Value::Float(number) => number.is_finite(),
        Value::Array(items) => items.iter().all(is_finite),
        Value::Object(members) => members.iter().all(|(_, it)| is_finite(it)),
        _ => true,
    }
}

fn encodings(values: &[Value]) -> Vec<Vec<u8>> {
    values.iter().map(cbor::to_vec).collect()
}

/// Builds what it is fed in the plainest way.
#[derive(Default)]
struct Values {
    values: Vec<Value>,
    keys: Vec<Text>,
}

impl Sink for Values {
    /// With the number of its members.
    type Open = (Container, usize);

    fn scalar(&mut self, scalar: Scalar) {
        self.values.push(match scalar {
            Scalar::Null => Value::Null,
            Scalar::Bool(value) => Value::Bool(value),
            Scalar::Unsigned(number) => Value::Unsigned(number),
            Scalar::Signed(number) => Value::Signed(number),
            Scalar::Float(number) => Value::Float(number),
            Scalar::Text(text) => str::from_utf8(text).unwrap().into(),
        });
    }

    fn open(&mut self, container: Container) -> Self::Open {
        (container, 0)
    }

    fn key(&mut self, key: &[u8]) {
        self.keys.push(str::from_utf8(key).unwrap().into());
    }

    fn end_member(&mut self, (_, count): &mut Self::Open) {
        *count += 1;
    }

    fn close(&mut self, (container, count): Self::Open) {
        let members = self.values.split_off(self.values.len() - count);
        let value = match container {
            Container::Array => Value::array(members),
            Container::Object => {
                Value::object(self.keys.drain(self.keys.len() - count..).zip(members).collect())
            }
        };
        self.values.push(value.unwrap());
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.iter().map(|(_, it)| depth(it)).max().unwrap_or(0),
        _ => 0,
    }
}

fn print(value: &Value, indent: usize) -> String {
    let mut text = Vec::new();
    json::encode(value, indent, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

fn from_ciborium(value: ciborium::Value) -> Value {
    use ciborium::Value as Other;
    match value {
        Other::Null => Value::Null,
        Other::Bool(value) => Value::Bool(value),
        Other::Integer(number) => (u64::try_from(number).map(Value::Unsigned))
            .or_else(|_| i64::try_from(number).map(Value::Signed))
            .unwrap_or(Value::Float(i128::from(number) as f64)),
        Other::Float(number) => Value::Float(number),
        Other::Text(text) => text.as_str().into(),
        Other::Array(items) => Value::array(items.into_iter().map(from_ciborium).collect()).unwrap(),
        Other::Map(members) => {
            let convert = |(key, it): (Other, _)| (Text::from(key.as_text().unwrap()), from_ciborium(it));
            Value::object(members.into_iter().map(convert).collect()).unwrap()
        }
        _ => panic!("JSON has no {value:?}"),
    }
}

fn sample(choice: u8) -> Value {
    json::decode(SAMPLES[usize::from(choice / 2) % SAMPLES.len()].as_bytes()).unwrap()
}

fn json_seeds() -> Vec<(Settings, Vec<u8>)> {
    let deepest = "[".repeat(DEPTH_MAX) + &"]".repeat(DEPTH_MAX);
    SAMPLES.into_iter().chain([&*deepest]).map(|text| ([0; 3], text.into())).collect()
}

fn cbor_seeds() -> Vec<(Settings, Vec<u8>)> {
    let mut seeds = json_seeds();
    seeds.iter_mut().for_each(|(_, bytes)| *bytes = cbor::to_vec(&json::decode(bytes).unwrap()));
    // What the encoder never writes: indefinite lengths, a repeated key, and short floats.
    seeds.push((
        [0; 3],
        b"\xbf\x61b\x01\x7f\x61a\xff\x9f\xf9\x3e\x00\xfa\x47\xc3\x50\x00\xff\x61b\x03\xff".into(),
    ));
    seeds
}

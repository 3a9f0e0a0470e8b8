//! Payloads inside requests of the LAppS protocol, and the check of their responses.

use lapps_doc::{Key, Patch, Text, Value, WEIGHT_MAX, cbor, json};
use lapps_proto::Kind;

use crate::payload::{Mismatch, Payloads, excerpt};

/// Keys are sorted, so the empty text is the last item of the encoding.
const REQUEST: &str = r#"{"lapps":1,"method":"echo","params":[{"authkey":"0123456789abcdef"},1000,true,""]}"#;
const TEXT: Key = Key::Index(3);

/// Leaves the text room for its stamp.
pub const SIZE_MIN: usize = 72;

pub struct Calls {
    texts: Payloads,
    text_bytes: usize,
    /// With the empty text.
    params: Value,
    request: Vec<u8>,
    /// What surrounded the text in the last response that was decoded. One with the same needs no decoding, which
    /// keeps the client as fast as for a raw echo.
    envelope: Option<(Vec<u8>, Vec<u8>)>,
}

impl Calls {
    pub fn new(size: usize, is_identical: bool, seed: u64) -> Self {
        let empty = json::decode(REQUEST.as_bytes()).expect("the request is JSON");
        let mut request = cbor::to_vec(&empty);
        request.pop();
        // A length in four bytes is valid for any text, and lets the request have exactly any size.
        let text_bytes = size - request.len() - 5;
        request.push(0x7a);
        request.extend((text_bytes as u32).to_be_bytes());
        request.resize(size, 0);
        let params = empty.get("params").cloned().unwrap_or_default();
        let texts = Payloads::new(Kind::Text, text_bytes, seed).identical(is_identical);
        Self { texts, text_bytes, params, request, envelope: None }
    }

    #[inline]
    pub fn request(&mut self, connection: u32, sequence: u64) -> &[u8] {
        let start = self.request.len() - self.text_bytes;
        self.texts.lend(connection, sequence, |_, text| self.request[start..].copy_from_slice(text));
        &self.request
    }

    #[inline]
    pub fn check(
        &mut self,
        connection: u32,
        sequence: u64,
        kind: Kind,
        bytes: &[u8],
    ) -> Result<(), Mismatch> {
        if kind != Kind::Binary {
            return Err(Mismatch::Kind(kind));
        }
        let check = |text: &[u8]| self.texts.check(connection, sequence, Kind::Text, text);
        if let Some((head, tail)) = &self.envelope
            && let Some(text) = bytes.strip_prefix(&head[..]).and_then(|rest| rest.strip_suffix(&tail[..]))
        {
            return check(text);
        }
        let text = self.text_of(bytes)?;
        check(&text)?;
        let start = bytes.windows(text.len()).position(|window| *window == *text);
        self.envelope = start.map(|start| (bytes[..start].to_vec(), bytes[start + text.len()..].to_vec()));
        Ok(())
    }

    /// Checks everything but the text.
    fn text_of(&self, bytes: &[u8]) -> Result<Text, Mismatch> {
        let response = cbor::decode(bytes, WEIGHT_MAX).map_err(Mismatch::NotCbor)?;
        let is = |name, number| response.get(name).and_then(Value::as_f64) == Some(number);
        let mut result = response.get("result").cloned().unwrap_or_default();
        // A method of `app.rpc` has one result, so there the params come back as one item.
        if let (Some(1), Some(only)) = (result.member_count(), result.member(&Key::Index(0)).cloned()) {
            result = only;
        }
        if let Some(Value::String(text)) = result.member(&TEXT).cloned()
            && result.assign(&[], &TEXT, Patch::Whole("".into())).is_ok()
            && (is("cid", 0.0) && is("status", 1.0) && result == self.params)
        {
            return Ok(text);
        }
        let mut text = Vec::new();
        // Too long a text leaves its beginning, which is all that is wanted.
        _ = json::encode(&response, 0, &mut text);
        Err(Mismatch::Response(excerpt(&text)))
    }
}

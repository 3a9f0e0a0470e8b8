//! What a client's message must have around its params. It can be read without building them.

use lapps_doc::{Container, Scalar, Sink, Text, Value};

/// The numbers are those that services see.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MessageType {
    Notification = 1,
    NotificationWithParams = 2,
    Request = 3,
    RequestWithParams = 4,
}

/// As a [`Sink`] it takes a whole message. Of a repeated key the last counts.
#[derive(Default)]
pub struct Envelope {
    pub method: Option<Text>,
    /// 0 unless `params` is an array.
    pub param_count: usize,
    is_map: bool,
    lapps: Option<f64>,
    /// `Some(None)` is one that is no number.
    cid: Option<Option<f64>>,
    id: Option<f64>,
    level: usize,
    /// The member that is being read.
    field: Field,
    is_in_params: bool,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Field {
    Lapps,
    Method,
    Cid,
    Id,
    Params,
    #[default]
    Other,
}

/// Reads the envelope, and passes each item of `params` on to a sink as a value of its own. If that key is repeated,
/// the last [`Envelope::param_count`] values count.
pub struct WithParams<'a, S>(pub &'a mut Envelope, pub &'a mut S);

impl Envelope {
    #[inline]
    pub fn of(message: &Value) -> Self {
        Self {
            method: if let Some(Value::String(method)) = message.get("method") {
                Some(method.clone())
            } else {
                None
            },
            param_count: if let Some(Value::Array(params)) = message.get("params") {
                params.len()
            } else {
                0
            },
            is_map: matches!(message, Value::Object(_)),
            lapps: message.get("lapps").and_then(Value::as_f64),
            cid: message.get("cid").map(Value::as_f64),
            ..Self::default()
        }
    }

    /// Gives the type of the message, or the rule that it breaks. The name of an extension starts with `_`.
    #[inline]
    pub fn check(&self, takes_extensions: bool) -> Result<MessageType, &'static str> {
        self.is_map.then_some(()).ok_or("a message must be a map")?;
        (self.lapps == Some(1.0)).then_some(()).ok_or("`lapps` must be 1")?;
        let method = self.method.as_ref().ok_or("`method` must be text")?;
        let is_plain =
            method.first().is_some_and(|&first| first != b'_' || takes_extensions) && !method.contains(&b'.');
        is_plain.then_some(()).ok_or("`method` must not be empty, start with `_` or have a `.`")?;
        match (self.cid, self.param_count > 0) {
            (Some(None), _) => Err("`cid` must be a number, or absent"),
            (Some(Some(_)), false) => Ok(MessageType::Notification),
            (Some(Some(_)), true) => Ok(MessageType::NotificationWithParams),
            (None, false) => Ok(MessageType::Request),
            (None, true) => Ok(MessageType::RequestWithParams),
        }
    }

    pub fn cid(&self) -> Option<f64> {
        self.cid.flatten()
    }

    /// That of a concurrent call. The server's own methods are never one.
    pub fn call_id(&self) -> Option<u64> {
        let is_own = self.method.as_ref().is_some_and(|name| name.starts_with(b"_"));
        let id = self.id.filter(|id| (0.0..=2f64.powi(53)).contains(id) && id.fract() == 0.0);
        id.filter(|_| self.is_request() && !is_own).map(|id| id as u64)
    }

    pub fn is_request(&self) -> bool {
        self.cid.is_none()
    }

    /// For the value of a member. A container is taken as null.
    #[inline]
    fn set_field(&mut self, scalar: Scalar) {
        match self.field {
            Field::Lapps => self.lapps = scalar.as_f64(),
            Field::Cid => self.cid = Some(scalar.as_f64()),
            Field::Id => self.id = scalar.as_f64(),
            Field::Method => {
                self.method = if let Scalar::Text(it) = scalar { Some(Text::new(it)) } else { None }
            }
            Field::Params => self.param_count = 0,
            Field::Other => {}
        }
    }
}

impl Sink for Envelope {
    /// Whether its members are params.
    type Open = bool;

    #[inline]
    fn scalar(&mut self, scalar: Scalar) {
        if self.level == 1 {
            self.set_field(scalar);
        }
    }

    #[inline]
    fn open(&mut self, container: Container) -> bool {
        match self.level {
            0 => self.is_map = container == Container::Object,
            1 => self.set_field(Scalar::Null),
            _ => {}
        }
        self.level += 1;
        let has_params = self.level == 2 && self.field == Field::Params && container == Container::Array;
        self.is_in_params |= has_params;
        has_params
    }

    #[inline]
    fn key(&mut self, key: &[u8]) {
        if self.level == 1 {
            self.field = match key {
                b"lapps" => Field::Lapps,
                b"method" => Field::Method,
                b"cid" => Field::Cid,
                b"id" => Field::Id,
                b"params" => Field::Params,
                _ => Field::Other,
            };
        }
    }

    #[inline]
    fn end_member(&mut self, has_params: &mut bool) {
        self.param_count += usize::from(*has_params);
    }

    #[inline]
    fn close(&mut self, has_params: bool) {
        self.is_in_params &= !has_params;
        self.level -= 1;
    }
}

impl<S: Sink> Sink for WithParams<'_, S> {
    /// The sink's, inside a param.
    type Open = Result<S::Open, bool>;

    #[inline(always)]
    fn scalar(&mut self, scalar: Scalar) {
        if self.0.is_in_params { self.1.scalar(scalar) } else { self.0.scalar(scalar) }
    }

    #[inline(always)]
    fn open(&mut self, container: Container) -> Self::Open {
        if self.0.is_in_params { Ok(self.1.open(container)) } else { Err(self.0.open(container)) }
    }

    #[inline(always)]
    fn key(&mut self, key: &[u8]) {
        if self.0.is_in_params { self.1.key(key) } else { self.0.key(key) }
    }

    #[inline(always)]
    fn end_member(&mut self, open: &mut Self::Open) {
        match open {
            Ok(open) => self.1.end_member(open),
            Err(has_params) => self.0.end_member(has_params),
        }
    }

    #[inline(always)]
    fn close(&mut self, open: Self::Open) {
        match open {
            Ok(open) => self.1.close(open),
            Err(has_params) => self.0.close(has_params),
        }
    }
}

//! The news of a topic, in the form that each kind of subscriber gets.

use std::sync::{Arc, OnceLock};

use lapps_doc::json;
use lapps_hub::{Format, Members, Message, News, Position, Publication, USER_TOPIC_PREFIX};
use lapps_net::{Id, Recipients};
use lapps_proto::rpc::{self, Encoding, TopicData};
use lapps_proto::{Broadcast, Kind, event_stream};
use lapps_rooms::RoomKey;

/// Subscribers who get the same bytes: raw ones, those of RPC routes in either encoding, and event streams.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Group {
    Raw,
    Cbor,
    Json,
    Events,
}

/// One for each group. `None` where the group has no form for the news, or it is too large for an envelope.
#[derive(Default)]
pub struct Frames([OnceLock<Option<Arc<Broadcast>>>; Group::ALL.len()]);

/// It is encoded once for each group that has a subscriber, by the first worker that needs it.
pub struct EncodedNews {
    pub news: News,
    /// It is a broadcast of this room, and no topic's.
    room: Option<RoomKey>,
    frames: Frames,
}

impl Group {
    pub const ALL: [Self; 4] = [Self::Raw, Self::Cbor, Self::Json, Self::Events];

    /// Members from this one on are no connections, but loops of `app.subscribe`.
    pub const FIRST_FEED: u64 = (Self::ALL.len() as u64) << Id::BITS;

    pub fn of(encoding: Option<Encoding>) -> Self {
        match encoding {
            None => Self::Raw,
            Some(Encoding::Cbor) => Self::Cbor,
            Some(Encoding::Json) => Self::Json,
        }
    }

    /// The number by which a topic knows a connection. Those of one group are next to each other.
    pub fn member(self, id: Id) -> u64 {
        self.offset() + id.bits()
    }

    /// `None` for a member of another group.
    pub fn id_of(self, member: u64) -> Option<Id> {
        (member >> Id::BITS == self as u64).then(|| Id::from_bits(member))
    }

    pub fn among(self, members: &Members) -> Recipients<'_> {
        Recipients { set: members, offset: self.offset() }
    }

    fn offset(self) -> u64 {
        (self as u64) << Id::BITS
    }

    fn encoding(self) -> Option<Encoding> {
        [None, Some(Encoding::Cbor), Some(Encoding::Json), None][self as usize]
    }
}

impl Frames {
    pub fn get_or_init(
        &self,
        group: Group,
        encode: impl FnOnce() -> Option<Broadcast>,
    ) -> Option<&Arc<Broadcast>> {
        self.0[group as usize].get_or_init(|| encode().map(Arc::new)).as_ref()
    }
}

impl EncodedNews {
    pub fn new(news: News) -> Self {
        Self { news, room: None, frames: Frames::default() }
    }

    pub fn of_room(room: RoomKey, format: lapps_rooms::Format, payload: &[u8]) -> Self {
        let message = Message { format: format_of(format), payload: payload.into(), except: None };
        let (topic, attachment) = Default::default();
        let publication =
            Publication { topic, position: Position { tag: 0, number: 0 }, message, attachment };
        Self {
            room: Some(room),
            ..Self::new(News::Publication { publication: publication.into(), is_latest: false })
        }
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match &self.news {
                News::Publication { publication, .. } => publication.bytes(),
                News::Presence(_, changes) => changes.weight(),
                News::Close(_, reason) => reason.len(),
            }
    }

    pub fn frame(&self, group: Group) -> Option<&Arc<Broadcast>> {
        self.frames.get_or_init(group, || match &self.news {
            News::Publication { publication, .. } => match self.room.as_ref().zip(group.encoding()) {
                Some((room, encoding)) => {
                    let Message { format, payload, .. } = &publication.message;
                    Some(Broadcast::new(encoding.kind(), &room_message(room, *format, payload, encoding)?))
                }
                None => encode_publication(publication, group),
            },
            News::Presence(topic, changes) => {
                encode(&rpc::presence_message(topic, (**changes).clone()).ok()?, group.encoding()?)
            }
            News::Close(..) => None,
        })
    }
}

pub fn encode_publication(publication: &Publication, group: Group) -> Option<Broadcast> {
    let Some(encoding) = group.encoding() else {
        let (kind, payload) = (kind_of(publication.message.format), &publication.message.payload);
        if group == Group::Raw {
            return Some(Broadcast::new(kind, payload));
        }
        // A room's messages have no topic, and neither they nor a user's are kept.
        let is_kept = !publication.topic.is_empty() && !publication.topic.starts_with(USER_TOPIC_PREFIX);
        let (id, mut bytes) = (is_kept.then(|| publication.position.to_string()), Vec::new());
        event_stream::write_message(id.as_deref(), kind, payload, &mut bytes);
        return Some(Broadcast::unframed(bytes));
    };
    if publication.topic.starts_with(USER_TOPIC_PREFIX) {
        return encode(&rpc::user_message(data_of(publication)?).ok()?, encoding);
    }
    let position = publication.position.to_string();
    encode(&rpc::topic_message(&publication.topic, &position, data_of(publication)?).ok()?, encoding)
}

pub fn data_of(publication: &Publication) -> Option<TopicData<'_>> {
    data_in(publication.message.format, &publication.message.payload)
}

pub fn room_message(room: &RoomKey, format: Format, payload: &[u8], encoding: Encoding) -> Option<Vec<u8>> {
    let (message, mut bytes) =
        (rpc::room_message(room.kind(), room.id(), data_in(format, payload)?).ok()?, Vec::with_capacity(256));
    encoding.write(&message, &mut bytes).ok().map(|()| bytes)
}

pub fn format_of(format: lapps_rooms::Format) -> Format {
    match format {
        lapps_rooms::Format::Text => Format::Text,
        lapps_rooms::Format::Binary => Format::Binary,
        lapps_rooms::Format::Json => Format::Json,
    }
}

fn data_in(format: Format, payload: &[u8]) -> Option<TopicData<'_>> {
    Some(match format {
        Format::Json => TopicData::Document(json::decode(payload).ok()?),
        format => TopicData::Bytes(kind_of(format), payload),
    })
}

fn encode(document: &lapps_doc::Value, encoding: Encoding) -> Option<Broadcast> {
    let mut bytes = Vec::with_capacity(256);
    encoding.write(document, &mut bytes).ok()?;
    Some(Broadcast::new(encoding.kind(), &bytes))
}

pub fn kind_of(format: Format) -> Kind {
    if format == Format::Binary { Kind::Binary } else { Kind::Text }
}

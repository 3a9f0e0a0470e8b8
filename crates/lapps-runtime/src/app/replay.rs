//! Sends kept messages to a new subscriber. Each is encoded once for each format, and the frames stay with it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use lapps_hub::Publication;
use lapps_net::Id;
use lapps_proto::Broadcast;

use super::delivery::Subscribers;
use crate::process::news::{Frames, Group, encode_publication};

/// Frames are queued this many bytes at a time, so that the limits on a connection's output are applied in between.
const BATCH_BYTES: usize = 64 << 10;

/// The frames of all kept messages of an application.
pub struct FrameBudget {
    pub used_bytes: Arc<AtomicUsize>,
    /// Past it, a message is encoded anew for each subscriber.
    pub limit_bytes: usize,
}

struct KeptFrames {
    frames: Frames,
    bytes: AtomicUsize,
    used_bytes: Arc<AtomicUsize>,
}

pub fn send(to: &mut Subscribers, id: Id, group: Group, kept: &[Arc<Publication>], budget: &FrameBudget) {
    let (mut batch, mut batch_bytes) = (Vec::new(), 0);
    for publication in kept {
        if to.excepted(publication) == Some(id) {
            continue;
        }
        let Some(frame) = frame_of(publication, group, budget) else {
            to.send_frames(id, &batch);
            return to.close_for_size(id);
        };
        batch_bytes += frame.plain_frame().len();
        batch.push(frame);
        if batch_bytes >= BATCH_BYTES {
            to.send_frames(id, &batch);
            (batch_bytes, _) = (0, batch.clear());
        }
    }
    if !batch.is_empty() {
        to.send_frames(id, &batch);
    }
}

fn frame_of(publication: &Publication, group: Group, budget: &FrameBudget) -> Option<Arc<Broadcast>> {
    if publication.attachment.get().is_none() && budget.used_bytes.load(Relaxed) > budget.limit_bytes {
        return encode_publication(publication, group).map(Arc::new);
    }
    let attachment = publication.attachment.get_or_init(|| {
        Box::new(KeptFrames {
            frames: Frames::default(),
            bytes: 0.into(),
            used_bytes: budget.used_bytes.clone(),
        })
    });
    let kept = attachment.downcast_ref::<KeptFrames>()?;
    let encode = || {
        let frame = encode_publication(publication, group)?;
        let bytes = size_of::<KeptFrames>() + size_of::<Broadcast>() + frame.plain_frame().len();
        [&kept.bytes, &kept.used_bytes].into_iter().for_each(|count| _ = count.fetch_add(bytes, Relaxed));
        Some(frame)
    };
    kept.frames.get_or_init(group, encode).cloned()
}

impl Drop for KeptFrames {
    fn drop(&mut self) {
        self.used_bytes.fetch_sub(*self.bytes.get_mut(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use lapps_hub::{Format, Message, Position};

    use super::*;

    fn kept(number: u64) -> Publication {
        let message = Message { format: Format::Json, payload: br#"{"n":1}"#[..].into(), except: None };
        Publication {
            topic: "a".into(),
            position: Position { tag: 1, number },
            message,
            attachment: Default::default(),
        }
    }

    #[test]
    fn a_kept_message_is_encoded_once_for_each_format_while_the_budget_lasts() {
        let (budget, first, second) =
            (FrameBudget { used_bytes: Arc::default(), limit_bytes: 1 }, kept(1), kept(2));
        for (publication, is_shared) in [(&first, true), (&second, false)] {
            for group in [Group::Raw, Group::Cbor, Group::Json] {
                let [one, other] = [(); 2].map(|()| frame_of(publication, group, &budget).unwrap());
                assert_eq!(one.plain_frame(), encode_publication(publication, group).unwrap().plain_frame());
                assert_eq!(Arc::ptr_eq(&one, &other), is_shared);
            }
        }
        drop(first);
        assert_eq!(budget.used_bytes.load(Relaxed), 0);
    }
}

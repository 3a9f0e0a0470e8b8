//! A broker's replies are read alike however they are cut. A command comes back as its words.

use bytes::BytesMut;
use lapps_redis::{Frame, pack, take_frame};

use crate::{Property, Settings, cut};

pub const RESP: Property = Property { name: "resp", accepts, seeds };

fn accepts([cuts, ..]: Settings, bytes: &[u8]) -> bool {
    let (pieces, whole) = (cut(bytes, cuts), read(&[bytes]));
    assert_eq!(read(&pieces), whole);

    let words = pieces.iter().map(|&word| Frame::String(word.into())).collect();
    assert_eq!(read(&[&pack(&pieces)]), (vec![Frame::List(words)], Some(0)));
    whole.1 == Some(0)
}

/// The frames, and how many bytes are left unless those are malformed.
fn read(pieces: &[&[u8]]) -> (Vec<Frame>, Option<usize>) {
    let (mut input, mut frames) = (BytesMut::new(), Vec::new());
    for piece in pieces {
        input.extend_from_slice(piece);
        loop {
            match take_frame(&mut input) {
                Ok(Some(frame)) => frames.push(frame),
                Ok(None) => break,
                Err(_) => return (frames, None),
            }
        }
    }
    (frames, Some(input.len()))
}

fn seeds() -> Vec<(Settings, Vec<u8>)> {
    let replies = [
        "+OK\r\n-MOVED 7 a:1\r\n:-3\r\n$-1\r\n",
        ">3\r\n$7\r\nmessage\r\n$1\r\na\r\n$4\r\n\r\n\r\n\r\n",
        "%2\r\n+a\r\n~1\r\n#t\r\n+b\r\n*3\r\n_\r\n,1.5\r\n=5\r\ntxt:a\r\n",
    ];
    replies.map(|reply| ([2, 0, 0], reply.into())).into()
}

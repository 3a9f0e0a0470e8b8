//! The client's side of permessage-deflate.

use std::io::Read;

use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress};

use super::{Client, Frame, MIB, TEXT};

pub const OFFER: &str = "Sec-WebSocket-Extensions: permessage-deflate; client_max_window_bits\r\n";
pub const COMPRESSED: u8 = 0x40;
const TAIL: [u8; 4] = [0, 0, 0xff, 0xff];

pub fn deflated(payload: &[u8]) -> Frame {
    let mut bytes = Vec::with_capacity(payload.len() + 100);
    Compress::new(Compression::best(), false).compress_vec(payload, &mut bytes, FlushCompress::Sync).unwrap();
    Frame::new(TEXT | COMPRESSED, bytes.strip_suffix(&TAIL).unwrap())
}

/// Of a short compressed frame. A new decompressor shows that it needs no earlier message.
#[track_caller]
pub fn receive_inflated(client: &mut Client) -> Vec<u8> {
    let mut header = [0; 2];
    client.input().read_exact(&mut header).unwrap();
    assert!(header[0] == 0x80 | COMPRESSED | TEXT && header[1] < 127, "{header:x?}");
    let mut length = [0, header[1]];
    if header[1] == 126 {
        client.input().read_exact(&mut length).unwrap();
    }
    let (mut bytes, mut payload) = (vec![0; u16::from_be_bytes(length).into()], Vec::with_capacity(MIB));
    client.input().read_exact(&mut bytes).unwrap();
    bytes.extend(TAIL);
    Decompress::new(false).decompress_vec(&bytes, &mut payload, FlushDecompress::Sync).unwrap();
    payload
}

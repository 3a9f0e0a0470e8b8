//! A form is read alike however it is cut, its file names are plain, and any bytes come through as a part's data.

use lapps_proto::http::multipart::{FormItem, FormReader, PartHead};

use crate::{Property, Settings, cut};

pub const MULTIPART: Property = Property { name: "multipart", accepts, seeds };

fn accepts([cuts, ..]: Settings, bytes: &[u8]) -> bool {
    let form = read(&[bytes]);
    assert_eq!(read(&cut(bytes, cuts)), form);
    for name in form.iter().flatten().filter_map(|(head, _)| head.filename.as_deref()) {
        assert!(!name.contains(|it: char| it.is_control() || it == '/' || it == '\\'));
        assert!(name != "." && name != "..");
    }

    let data = [b"\r\n", bytes].concat();
    if !data.windows(5).any(|window| window == b"\r\n--b") {
        let body = [b"--b\r\nContent-Type: a/b\r\n", &data[..], b"\r\n--b--"].concat();
        let parts = read(&cut(&body, cuts)).unwrap();
        assert!(matches!(&parts[..], [(_, data)] if data == bytes));
    }
    form.is_some()
}

fn read(pieces: &[&[u8]]) -> Option<Vec<(PartHead, Vec<u8>)>> {
    let mut reader = FormReader::new("multipart/form-data; boundary=b").unwrap();
    let (mut pieces, mut parts) = (pieces.iter().copied(), Vec::<(_, Vec<u8>)>::new());
    loop {
        match reader.next_item().ok()? {
            FormItem::Starved => reader.feed(pieces.next()),
            FormItem::Part(head) => parts.push((head, Vec::new())),
            FormItem::Data(bytes) => parts.last_mut().unwrap().1.extend(bytes),
            FormItem::EndOfPart => {}
            FormItem::End => return Some(parts),
        }
    }
}

fn seeds() -> Vec<(Settings, Vec<u8>)> {
    let bodies: [&[u8]; 4] = [
        b"--b--",
        b"before\r\n--b\r\nContent-Disposition: form-data; name=a\r\n\r\none\r\n--b--\r\nafter",
        b"--b\r\nContent-Disposition: form-data; name=\"f\"; filename=\"C:\\..\\%22.txt\"\r\n\
          Content-Type: text/plain\r\n\r\n\r\n--\r\n-b\r\n--b \r\nA: b\r\n\r\n\r\n--b--",
        b"--b\r\nContent-Disposition: form-data; name=\"f\"; filename=\"../caf\xe9\"\r\n\r\n\0\r\n--b--",
    ];
    bodies.map(|body| ([2, 0, 0], body.into())).into()
}

//! Reads a body in `multipart/form-data` (RFC 7578) as it comes, in constant memory.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::mpsc::{self, Sender, TryRecvError};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use futures_util::{Stream, stream};
use multer::{Field, Multipart};

/// The library keeps all that it has until it finds the end of a part's headers. So it gets this much at a time, and
/// two such steps must lead somewhere.
const STEP_BYTES: usize = 32 << 10;

const PARTS_MAX: usize = 10_000;

pub struct FormReader {
    parts: Multipart<'static>,
    current: Option<Field<'static>>,
    /// Dropping it ends the library's input.
    feed: Option<Sender<Bytes>>,
    unfed: Bytes,
    is_ended: bool,
    /// Since the library last gave something.
    fed_bytes: usize,
    part_count: usize,
}

#[derive(Debug, PartialEq)]
pub enum FormItem {
    /// Call [`FormReader::feed`], and ask again.
    Starved,
    Part(PartHead),
    /// Of the last part.
    Data(Bytes),
    EndOfPart,
    End,
}

#[derive(Debug, PartialEq)]
pub struct PartHead {
    pub name: String,
    /// It has no folder and no control character, and is neither `.` nor `..`.
    pub filename: Option<String>,
    pub content_type: Option<String>,
}

impl FormReader {
    /// `None` for another type of body.
    pub fn new(content_type: &str) -> Option<Self> {
        let (boundary, (feed, input)) = (multer::parse_boundary(content_type).ok()?, mpsc::channel());
        let input = stream::poll_fn(move |_| match input.try_recv() {
            Ok(bytes) => Poll::Ready(Some(Ok::<Bytes, Infallible>(bytes))),
            Err(TryRecvError::Empty) => Poll::Pending,
            Err(TryRecvError::Disconnected) => Poll::Ready(None),
        });
        let (parts, feed, unfed) = (Multipart::new(input, boundary), Some(feed), Bytes::new());
        Some(Self { parts, current: None, feed, unfed, is_ended: false, fed_bytes: 0, part_count: 0 })
    }

    /// `None` at the end of the body.
    pub fn feed(&mut self, piece: Option<&[u8]>) {
        (self.unfed, self.is_ended) = (Bytes::copy_from_slice(piece.unwrap_or_default()), piece.is_none());
    }

    pub fn next_item(&mut self) -> Result<FormItem, String> {
        loop {
            if let Poll::Ready(item) = self.poll(&mut Context::from_waker(Waker::noop())) {
                self.fed_bytes = 0;
                return item;
            } else if self.fed_bytes >= 2 * STEP_BYTES {
                return Err("the headers of a part, or what comes before the first, have over 32 KiB".into());
            }
            let step = self.unfed.split_to(self.unfed.len().min(STEP_BYTES));
            self.fed_bytes += step.len();
            match &self.feed {
                Some(feed) if !step.is_empty() => _ = feed.send(step),
                Some(_) if self.is_ended => self.feed = None,
                Some(_) => return Ok(FormItem::Starved),
                None => return Err(CUT_SHORT.into()),
            }
        }
    }

    fn poll(&mut self, context: &mut Context) -> Poll<Result<FormItem, String>> {
        if let Some(field) = &mut self.current {
            let data = std::task::ready!(Pin::new(field).poll_next(context)).transpose().map_err(explain)?;
            self.current.take_if(|_| data.is_none());
            return Poll::Ready(Ok(data.map_or(FormItem::EndOfPart, FormItem::Data)));
        }
        let Some(field) = std::task::ready!(self.parts.poll_next_field(context)).map_err(explain)? else {
            return Poll::Ready(Ok(FormItem::End));
        };
        self.part_count += 1;
        if self.part_count > PARTS_MAX {
            return Poll::Ready(Err(format!("the form has over {PARTS_MAX} parts")));
        }
        let content_type =
            field.headers().get("content-type").map(|it| String::from_utf8_lossy(it.as_bytes()).into());
        let head = PartHead {
            name: field.name().unwrap_or_default().into(),
            filename: filename_of(&field),
            content_type,
        };
        self.current = Some(field);
        Poll::Ready(Ok(FormItem::Part(head)))
    }
}

const CUT_SHORT: &str = "the form is cut short, or has another boundary than its Content-Type says";

fn explain(error: multer::Error) -> String {
    match error {
        multer::Error::IncompleteStream | multer::Error::IncompleteFieldData { .. } => CUT_SHORT.into(),
        _ => "the headers of a part are not valid".into(),
    }
}

/// A file input in which nothing is chosen sends an empty name, and browsers write a quote as `%22`.
fn filename_of(field: &Field) -> Option<String> {
    // The library has no name that is not UTF-8, and its file would pass for a plain field.
    let garbled = || {
        let header = String::from_utf8_lossy(field.headers().get("content-disposition")?.as_bytes());
        header.split_once("; filename=\"")?.1.split('"').next().map(String::from)
    };
    let sent = field.file_name().map(String::from).or_else(garbled).filter(|name| !name.is_empty())?;
    Some(plain_name(&sent.replace("%22", "\"")))
}

/// Some browsers send a whole path, and a script may join the name to a folder of its own.
fn plain_name(sent: &str) -> String {
    match sent.rsplit(['/', '\\']).next().unwrap_or_default().replace(char::is_control, "_") {
        name if name == "." || name == ".." => "_".into(),
        name => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(body: &[u8], piece_bytes: usize) -> Result<Vec<(PartHead, Vec<u8>)>, String> {
        let mut reader = FormReader::new("multipart/form-data; boundary=\"b\"").unwrap();
        let (mut pieces, mut parts) = (body.chunks(piece_bytes), Vec::<(_, Vec<u8>)>::new());
        loop {
            match reader.next_item()? {
                FormItem::Starved => reader.feed(pieces.next()),
                FormItem::Part(head) => parts.push((head, Vec::new())),
                FormItem::Data(bytes) => parts.last_mut().unwrap().1.extend(bytes),
                FormItem::EndOfPart => {}
                FormItem::End => return Ok(parts),
            }
        }
    }

    #[test]
    fn a_form_is_the_same_however_it_is_cut() {
        let body = "ignored\r\n--b\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\n\r\n--b\r\n\
            content-disposition: form-data; name=f; filename=\"C:\\x\\../é.txt\"\r\nContent-Type: a/b\r\n\r\n\r\n--\r\n-b\r\n--b--";
        let head = |name: &str, filename: Option<&str>, content_type: Option<&str>| PartHead {
            name: name.into(),
            filename: filename.map(String::from),
            content_type: content_type.map(String::from),
        };
        let expected = vec![
            (head("a", None, None), Vec::new()),
            (head("f", Some("é.txt"), Some("a/b")), "\r\n--\r\n-b".into()),
        ];
        for size in 1..=body.len() {
            assert_eq!(read(body.as_bytes(), size).as_ref(), Ok(&expected), "{size}");
            assert!(read(&body.as_bytes()[..size - 1], 7).is_err(), "{size}");
        }
    }

    #[test]
    fn only_data_may_be_long() {
        let long = |before: &str, after: &str| {
            read([before, &"\r\n-".repeat(99_999), after].concat().as_bytes(), 1 << 20)
        };
        assert_eq!(long("--b\r\nA: b\r\n\r\n", "\r\n--b--").unwrap()[0].1.len(), 299_997);
        for before in ["", "--b\r\nA: b"] {
            assert!(long(before, "\r\n\r\n\r\n--b--").unwrap_err().contains("32 KiB"));
        }
    }
}

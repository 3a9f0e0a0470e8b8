//! Keeps text from scripts and peers from posing as a log line or steering a terminal.

use std::fmt::{self, Write};

pub const TEXT_BYTES_MAX: usize = 64 << 10;
const CUT_MARK: &str = " [cut]";

/// Passes on the text of one entry: later lines indented, control characters escaped, the length bounded.
pub struct Escaping<W> {
    out: W,
    bytes_seen: usize,
}

impl<W: Write> Escaping<W> {
    pub fn new(out: W) -> Self {
        Self { out, bytes_seen: 0 }
    }
}

impl<W: Write> Write for Escaping<W> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            if self.bytes_seen > TEXT_BYTES_MAX {
                break;
            }
            self.bytes_seen += character.len_utf8();
            match character {
                _ if self.bytes_seen > TEXT_BYTES_MAX => self.out.write_str(CUT_MARK)?,
                '\n' => self.out.write_str("\n  ")?,
                _ if misleads(character) => write!(self.out, "{}", character.escape_default())?,
                _ => self.out.write_char(character)?,
            }
        }
        Ok(())
    }
}

pub fn misleads(character: char) -> bool {
    let breaks_or_reorders = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    breaks_or_reorders || (character.is_control() && character != '\t')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn escaped(text: &str) -> String {
        let mut out = String::new();
        Escaping::new(&mut out).write_str(text).unwrap();
        out
    }

    #[test]
    fn only_plain_text_passes_unchanged() {
        let cases = [
            ("héllo \"世界\" \\", "héllo \"世界\" \\"),
            ("oops\nstack traceback:\n\tapp.lua:1", "oops\n  stack traceback:\n  \tapp.lua:1"),
            ("a\r\nerror: forged", "a\\r\n  error: forged"),
            ("\0\x1b[0m\x7f", "\\u{0}\\u{1b}[0m\\u{7f}"),
            ("\u{85}\u{2028}\u{202e}", "\\u{85}\\u{2028}\\u{202e}"),
        ];
        for (text, expected) in cases {
            assert_eq!(escaped(text), expected);
        }
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        let fits = "é".repeat(TEXT_BYTES_MAX / 2);
        assert_eq!(escaped(&fits), fits);
        assert_eq!(escaped(&fits.repeat(3)), fits + CUT_MARK);
    }
}

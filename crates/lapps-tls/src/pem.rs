//! Finds the sections of a PEM file (RFC 7468), however it has been joined, indented or wrapped.
//!
//! The library's reader wants each BEGIN at the start of a line, and passes over any other section without a word.
//! No message quotes the file, which may be a secret.

use rustls::pki_types::pem::PemObject;

const DASHES: &str = "-----";
const BEGIN: &str = "-----BEGIN ";

pub struct Section {
    pub label: String,
    /// That of its BEGIN.
    pub line: usize,
    base64: String,
}

pub fn sections(bytes: &[u8]) -> Result<Vec<Section>, String> {
    if bytes.windows(9).any(|word| word == b"B\0E\0G\0I\0N") {
        return Err("this file is in UTF-16, or a part of it is".into());
    }
    // Authorities publish their intermediates in DER, and this is how version 3 of X.509 begins there.
    if bytes.windows(5).any(|word| word == b"\xa0\x03\x02\x01\x02") {
        return Err("this file is in binary DER, or a part of it is".into());
    }
    let text = String::from_utf8_lossy(bytes);
    let is_comment = |line: &str| line.trim_start().starts_with('#');
    let lines = text.split_inclusive(['\n', '\r']);
    let text =
        String::from_iter(lines.map(|it| if is_comment(it) { &it[it.trim_end().len()..] } else { it }));
    let (mut sections, mut rest, mut line) = (Vec::new(), &*text, 1);
    loop {
        let (before, after) = rest.split_once(BEGIN).map_or((rest, None), |(a, b)| (a, Some(b)));
        if let Some(at) = ["BEGIN CERTIFICATE", "END CERTIFICATE"].iter().find_map(|it| before.find(it)) {
            let line = line + line_ends(&before[..at]);
            return Err(format!("the certificate at line {line} has a damaged BEGIN line, or none"));
        }
        let Some(after) = after else { return Ok(sections) };
        line += line_ends(before);
        let (label, after) = (after.split_once(DASHES).filter(|(label, _)| !label.contains(['\n', '\r'])))
            .ok_or_else(|| format!("the BEGIN at line {line} is damaged"))?;
        let (body, after) = (after.split_once(&format!("-----END {label}-----")))
            .filter(|(body, _)| !body.contains(DASHES))
            .ok_or_else(|| {
                format!("the BEGIN at line {line} has no whole END line: the section is cut short")
            })?;
        // A value that is copied from JSON or a variable has its line ends as escapes.
        let base64 = body.replace("\\n", "").replace("\\r", "").split_whitespace().collect();
        sections.push(Section { label: label.into(), line, base64 });
        (rest, line) = (after, line + line_ends(body));
    }
}

impl Section {
    /// Reads it as a section with this label.
    pub fn decode<T: PemObject>(&self, label: &str) -> Result<T, String> {
        let text = format!("{BEGIN}{label}{DASHES}\n{}\n-----END {label}{DASHES}\n", self.base64);
        T::from_pem_slice(text.as_bytes())
            .map_err(|_| format!("the section at line {} is damaged", self.line))
    }
}

fn line_ends(text: &str) -> usize {
    text.matches('\n').count()
}

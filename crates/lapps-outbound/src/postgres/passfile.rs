//! libpq's password file, whose lines are `host:port:database:user:password`.

use std::fs::File;
use std::io::Read;

const FILE_BYTES_MAX: u64 = 1 << 20;

pub struct Passfile(String);

impl Passfile {
    pub fn read(path: &str) -> Result<Self, String> {
        let mut bytes = Vec::new();
        match File::open(path).and_then(|file| file.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes)) {
            Err(error) => Err(format!("cannot read {path}: {error}")),
            Ok(length) if length as u64 > FILE_BYTES_MAX => Err(format!("{path} is over 1 MiB")),
            Ok(_) => Ok(Self(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())),
        }
    }

    /// Of the first line that has these four fields, or `*` for them.
    pub fn password(&self, wanted: [&str; 4]) -> Option<String> {
        let fits = |line: &Vec<String>| line.iter().zip(wanted).all(|(it, wanted)| it == "*" || it == wanted);
        self.0.lines().map(fields).filter(fits).find_map(|line| line.into_iter().nth(4))
    }
}

fn fields(line: &str) -> Vec<String> {
    let (mut rest, mut fields, mut field) = (line.chars(), Vec::new(), String::new());
    while let Some(next) = rest.next() {
        match next {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(rest.next().unwrap_or(next)),
            _ => field.push(next),
        }
    }
    fields.push(field);
    fields
}

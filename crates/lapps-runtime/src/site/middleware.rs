//! Which of the functions of `app.use` a path is under.

use lapps_proto::http::decoded;

const MIDDLEWARE_MAX: usize = 1000;

/// The segments of each prefix, in the order of declaration.
#[derive(Default)]
pub struct Prefixes(Vec<Vec<Vec<u8>>>);

impl Prefixes {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, prefix: &str) -> Result<(), String> {
        let is_plain = |segment: &str| !segment.starts_with([':', '*']) && segment != "." && segment != "..";
        if !prefix.starts_with('/') || prefix.contains(['?', '#']) || !prefix.split('/').all(is_plain) {
            return Err("a prefix starts with /, and has no :name, *name, ? or #".into());
        } else if self.0.len() == MIDDLEWARE_MAX {
            return Err(format!("it has been called {MIDDLEWARE_MAX} times already"));
        }
        self.0.push(segments(&decoded::path(prefix)).map(Vec::from).collect());
        Ok(())
    }

    /// Their numbers, from 1. A handler of `*rest` may take its value for a path, so every reading of the path counts:
    /// with its slashes decoded, without its empty segments, and before and after each `..`.
    pub fn covering(&self, path: &str, numbers: &mut Vec<u32>) {
        let path = decoded::path(path);
        let is_under = |prefix: &[Vec<u8>]| {
            // How deep the path is, and how many of its first segments are those of the prefix.
            let (mut depth, mut matched) = (0usize, 0);
            prefix.is_empty()
                || segments(&path).any(|segment| {
                    if segment == b".." {
                        depth = depth.saturating_sub(1);
                        matched = depth.min(matched);
                    } else {
                        matched += usize::from(matched == depth && segment == prefix[matched]);
                        depth += 1;
                    }
                    matched == prefix.len()
                })
        };
        numbers.extend(self.0.iter().zip(1..).filter(|it| is_under(it.0)).map(|it| it.1));
    }
}

fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|segment| !matches!(segment, [] | [b'.']))
}

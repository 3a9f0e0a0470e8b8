//! A sorted list in encoded pages. A change costs the encoding of one page, and all who read the list share the rest.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

use lapps_doc::{Value, cbor, json};

/// A page that has grown to twice this is split.
const PAGE_ENTRIES: usize = 64;

/// The entries of a list, one after another. In JSON a comma stands between those of a page, and none between pages.
#[derive(Default)]
pub struct EncodedList {
    pub count: usize,
    pub pages: Vec<Arc<[u8]>>,
}

/// The CBOR and the JSON of a page, if they are known.
type Encodings = [Option<Arc<[u8]>>; 2];

/// By the lowest key that each may have.
#[derive(Default)]
pub struct Pages(BTreeMap<Arc<str>, Encodings>);

impl Pages {
    /// For a key whose entry has come, gone or changed.
    pub fn outdate(&mut self, key: &str) {
        if let Some((_, forms)) = self.0.range_mut::<str, _>((Unbounded, Included(key))).next_back() {
            *forms = Default::default();
        }
    }

    pub fn encode<T>(
        &mut self,
        list: &BTreeMap<Arc<str>, T>,
        entry: impl Fn(&T) -> &Value,
        is_json: bool,
    ) -> EncodedList {
        self.0.entry("".into()).or_default();
        let outdated = self.0.iter().filter(|(_, forms)| forms[usize::from(is_json)].is_none());
        for start in Vec::from_iter(outdated.map(|(start, _)| start.clone())) {
            let end =
                self.0.range::<str, _>((Excluded(&*start), Unbounded)).next().map(|(end, _)| end.clone());
            let entries =
                list.range::<str, _>((Included(&*start), end.as_deref().map_or(Unbounded, Excluded)));
            let entries = Vec::from_iter(entries);
            let page_entries = if entries.len() < 2 * PAGE_ENTRIES { 2 * PAGE_ENTRIES } else { PAGE_ENTRIES };
            // A page that splits was outdated in both forms, as it has grown.
            let mut forms = self.0.remove(&start).unwrap_or_default();
            for (number, page) in entries.chunks(page_entries).enumerate() {
                forms[usize::from(is_json)] = Some(encode(page.iter().map(|(_, it)| entry(it)), is_json));
                self.0
                    .insert(if number == 0 { &start } else { page[0].0 }.clone(), std::mem::take(&mut forms));
            }
        }
        let pages = self.0.values().filter_map(|forms| forms[usize::from(is_json)].clone());
        EncodedList { count: list.len(), pages: pages.collect() }
    }
}

fn encode<'a>(entries: impl Iterator<Item = &'a Value>, is_json: bool) -> Arc<[u8]> {
    let mut bytes = Vec::new();
    for entry in entries {
        if is_json {
            bytes.extend((!bytes.is_empty()).then_some(b','));
            json::encode(entry, 0, &mut bytes).expect("an entry was decoded from JSON");
        } else {
            cbor::encode(entry, &mut bytes);
        }
    }
    bytes.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pages_follow_any_changes_and_one_change_costs_a_page_or_two() {
        let (mut random, mut list, mut pages) =
            (fastrand::Rng::with_seed(1), BTreeMap::new(), Pages::default());
        for round in 0..3000u64 {
            let (key, is_json) = (Arc::<str>::from(random.u16(..1000).to_string()), random.bool());
            let before = pages.encode(&list, |it| it, is_json);
            pages.outdate(&key);
            // It grows, and then shrinks.
            match random.u64(..2000) > round.saturating_sub(1000) {
                true => list.insert(key, Value::Unsigned(round)),
                false => list.remove(&key),
            };
            let after = pages.encode(&list, |it| it, is_json);
            let separator: &[u8] = if is_json { b"," } else { b"" };
            assert_eq!(
                (after.count, after.pages.join(separator)),
                (list.len(), encode(list.values(), is_json).to_vec())
            );
            let is_new = |page: &&Arc<[u8]>| !before.pages.iter().any(|old| Arc::ptr_eq(old, page));
            assert!(after.pages.iter().filter(is_new).count() <= 2, "round {round}");
        }
    }
}

//! An encoder of .lar archives, written from the tables in docs/installations/archives.md. Its fields can be set to lie.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::Path;

use aws_lc_rs::digest::{SHA256, digest};
use walkdir::WalkDir;

#[derive(Clone)]
pub struct Entry {
    pub path: Vec<u8>,
    pub size: u64,
    pub block_size: u64,
    pub hash: Vec<u8>,
    pub block: Vec<u8>,
}

pub fn entry(path: impl AsRef<[u8]>, content: impl AsRef<[u8]>) -> Entry {
    let (content, block) = (content.as_ref(), block(content.as_ref()));
    let (size, block_size) = (content.len() as u64, block.len() as u64);
    Entry { path: path.as_ref().into(), size, block_size, hash: sha256(content), block }
}

pub fn encode(entries: &[Entry]) -> Vec<u8> {
    let (mut table, mut hashes) = (Vec::new(), Vec::new());
    for entry in entries {
        table.extend(entry.size.to_le_bytes());
        table.extend(entry.block_size.to_le_bytes());
        table.extend((entry.path.len() as u32).to_le_bytes());
        table.extend(0o644u32.to_le_bytes());
        table.extend(&entry.hash);
        table.extend(&entry.path);
        hashes.extend(&entry.hash);
    }
    let (mut archive, table_block) = (b"LAR\x01".to_vec(), block(&table));
    for number in [table.len(), table_block.len(), entries.len()] {
        archive.extend((number as u32).to_le_bytes());
    }
    archive.extend(sha256(&hashes));
    archive.extend(table_block);
    archive.extend(entries.iter().flat_map(|entry| &entry.block));
    archive
}

/// Everything under a folder, by its path from there. Only files have content.
pub fn tree(folder: &Path) -> BTreeMap<String, Option<Vec<u8>>> {
    let paths = WalkDir::new(folder).min_depth(1).into_iter().map(|entry| entry.unwrap().into_path());
    paths
        .map(|path| (path.strip_prefix(folder).unwrap().display().to_string(), fs::read(&path).ok()))
        .collect()
}

fn block(content: &[u8]) -> Vec<u8> {
    let mut block = (content.len() as u32).to_le_bytes().to_vec();
    bzip2::read::BzEncoder::new(content, bzip2::Compression::new(9)).read_to_end(&mut block).unwrap();
    block
}

fn sha256(bytes: &[u8]) -> Vec<u8> {
    digest(&SHA256, bytes).as_ref().into()
}

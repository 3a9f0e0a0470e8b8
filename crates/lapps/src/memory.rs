//! How much memory the process may use, and the defaults that follow from that.

use std::fs;
use std::path::Path;

use rustix::process::{Resource, getrlimit};

/// Where the system tells nothing.
const ASSUMED_BYTES: usize = 4 << 30;

const MEMORY_LIMIT_MAX: usize = 1 << 30;
const MEMORY_LIMIT_MIN: usize = 16 << 20;

/// The rest is for Lua, the connections themselves, and the kernel's buffers, which a cgroup counts too.
pub fn default_buffer_budget() -> usize {
    let machine = machine_bytes(&read("/proc/meminfo")).unwrap_or(ASSUMED_BYTES);
    cap().map_or(machine, |cap| cap.min(machine)) / 4
}

/// For each of an application's states. With its garbage a state takes twice as much, so together they take half.
pub fn default_memory_limit(workers: usize) -> usize {
    cap().map_or(MEMORY_LIMIT_MAX, |cap| (cap / 4 / workers.max(1)).clamp(MEMORY_LIMIT_MIN, MEMORY_LIMIT_MAX))
}

/// A document takes up to twice its weight while it grows, and a refusal of that memory would end the process.
pub fn document_weight_max() -> Option<usize> {
    cap().map(|cap| cap / 6)
}

/// The least of the limits of the process's cgroups, `ulimit -v` and `ulimit -d`.
fn cap() -> Option<usize> {
    let ulimits = [Resource::As, Resource::Data].map(|it| getrlimit(it).current?.try_into().ok());
    let cgroups = cgroup_limit(&read("/proc/self/cgroup"), Path::new("/sys/fs/cgroup"));
    ulimits.into_iter().flatten().chain(cgroups).min()
}

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

fn machine_bytes(meminfo: &str) -> Option<usize> {
    let kibibytes = meminfo.lines().find_map(|line| line.strip_prefix("MemTotal:")?.strip_suffix("kB"))?;
    kibibytes.trim().parse::<usize>().ok()?.checked_mul(1024)
}

/// Every ancestor's limit applies. A container may also have its own group mounted as the root.
fn cgroup_limit(memberships: &str, mount: &Path) -> Option<usize> {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (root, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            "memory" => (mount.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group| fs::read_to_string(root.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group).ancestors().filter_map(read).min()
    };
    memberships.lines().filter_map(limit_of).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_of_a_group_and_its_ancestors_counts() {
        let mount = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("pods/memory.max", "3000\n"),
            ("pods/a/memory.max", "max\n"),
            ("pods/b/memory.max", "2000\n"),
            ("memory/memory.limit_in_bytes", "1000\n"),
        ] {
            let path = mount.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        for (memberships, limit) in [
            ("0::/pods/a\n", Some(3000)),
            ("0::/pods/b\n", Some(2000)),
            ("0::/\n", None),
            ("5:cpu,cpuacct:/pods/b\n4:memory:/docker/f00d\n0::/\n", Some(1000)),
        ] {
            assert_eq!(cgroup_limit(memberships, mount.path()), limit, "{memberships}");
        }
    }

    #[test]
    fn the_machine_counts_in_kibibytes() {
        assert_eq!(machine_bytes("MemTotal:        2048 kB\nMemFree:  1 kB\n"), Some(2 << 20));
    }
}

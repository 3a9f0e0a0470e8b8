//! Reads the descriptor of one service.

use lapps_runtime::acl::Acl;

use super::Inherited;
use super::field::{Field, Table};
use super::{Kind, Protocol, QUANTITY_MAX, Reactive, Service, THREADS_MAX, headers, keys};
use crate::diagnostic::Place;

const DEFAULT_MAX_MESSAGE: usize = 16 << 20;

/// Gives the service and its path, each as far as it can be read. The caller counts the reported errors.
pub fn read(field: &Field, inherited: Inherited) -> (Option<Service>, Option<String>) {
    let Some(table) = field.table(&keys::DESCRIPTOR) else { return (None, None) };
    read_table(field, &table, inherited, true)
}

/// Reports wrong values, but no missing ones.
pub fn check_part(field: &Field, table: &Table) {
    read_table(field, table, Inherited { idle_timeout: None, max_buffered: 0, workers: 1 }, false);
}

pub fn read_table(
    field: &Field,
    table: &Table,
    inherited: Inherited,
    is_whole: bool,
) -> (Option<Service>, Option<String>) {
    let instances = table.read("instances", |field| field.whole(0..=THREADS_MAX));
    let mut default_instances = 1;
    let auto_start = table.read("auto_start", Field::boolean).unwrap_or(true);
    let depends = table.read("depends", Field::names).unwrap_or_default();
    let preload = table.read("preload", Field::names).unwrap_or_default();

    let switch = table.get("standalone").or(table.get("internal"));
    let (kind, path) = if switch.and_then(Field::boolean).unwrap_or(false) {
        (Some(Kind::Standalone), None)
    } else {
        let protocol = table.read("protocol", |field| field.parsed(parse_protocol));
        let mut path = table.read("request_target", path);
        if protocol == Some(Protocol::App) {
            (default_instances, path) = (inherited.workers, path.or(Some("/".into())));
        } else if is_whole && table.get("request_target").is_none() {
            let help = r#"add the path to serve, such as "request_target": "/chat", or "standalone": true"#;
            field.error("has no `request_target`", help);
        }
        if is_whole && table.get("protocol").is_none() {
            field.error("has no `protocol`", r#"add "protocol": "raw", "LAppS" or "app""#);
        }
        (reactive(table, path.clone(), protocol, inherited).map(Kind::Reactive), path)
    };
    let instances = instances.unwrap_or(default_instances);
    (kind.map(|kind| Service { place: field.place(), instances, auto_start, depends, preload, kind }), path)
}

/// What `"protocol": "app"` gives with no other key.
pub fn plain_application(place: Place, inherited: Inherited) -> Service {
    let reactive = Reactive {
        path: "/".into(),
        protocol: Protocol::App,
        max_message: DEFAULT_MAX_MESSAGE,
        max_buffered: inherited.max_buffered,
        idle_timeout: inherited.idle_timeout,
        acl: Acl::default(),
        extra_headers: Vec::new(),
        proto_alias: None,
    };
    let (depends, preload, kind) = (Vec::new(), Vec::new(), Kind::Reactive(reactive));
    Service { place, instances: inherited.workers, auto_start: true, depends, preload, kind }
}

fn parse_protocol(text: &str) -> Result<Protocol, String> {
    match text {
        "raw" => Ok(Protocol::Raw),
        "LAppS" => Ok(Protocol::Lapps),
        "app" => Ok(Protocol::App),
        _ => Err(r#"it takes "raw", "LAppS" or "app", in exactly that case"#.into()),
    }
}

fn reactive(
    table: &Table,
    path: Option<String>,
    protocol: Option<Protocol>,
    inherited: Inherited,
) -> Option<Reactive> {
    let bytes = |key, least| table.read(key, |field| field.whole(least..=QUANTITY_MAX));
    let headers = table.read("extra_headers", headers::read).unwrap_or_default();
    Some(Reactive {
        max_message: bytes("max_inbound_message_size", 0).unwrap_or(DEFAULT_MAX_MESSAGE),
        max_buffered: bytes("max_buffered", 1).unwrap_or(inherited.max_buffered),
        idle_timeout: table.read("idle_timeout", Field::seconds_or_off).unwrap_or(inherited.idle_timeout),
        acl: table.read("acl", Field::acl).unwrap_or_default(),
        proto_alias: table.read("proto_alias", headers::subprotocol).or(headers.subprotocol),
        extra_headers: if protocol == Some(Protocol::App) {
            headers.pairs
        } else {
            headers::with_server(headers.pairs)
        },
        // Last, so that the keys above are checked even if these are missing.
        path: path?,
        protocol: protocol?,
    })
}

fn path(field: &Field) -> Option<String> {
    let path = field.parsed(|target| {
        let path = target.split_once('?').map_or(target, |(path, _)| path);
        let cannot_be_sent = |character: char| character.is_control() || matches!(character, ' ' | '#');
        match path.starts_with('/') && !path.contains(cannot_be_sent) {
            true => Ok(path),
            false => {
                Err(r#"it takes a path that starts with / and has no space or #, such as "/chat""#.into())
            }
        }
    })?;
    if !path.is_ascii() {
        field.warning("is not ASCII, so no browser will match it", "percent-encode it: é becomes %C3%A9");
    }
    Some(path.into())
}

//! Applications: files that use `require "lapps"`.

mod clients;
mod codecs;
mod compressed_bodies;
mod compression;
mod concurrent;
mod costs;
mod data_path;
mod downloads;
mod event_streams;
mod explanations;
mod files;
mod guards;
mod handlers;
pub mod harness;
mod http;
mod installed;
mod jobs;
mod loading;
mod methods;
mod middleware;
mod receive;
mod reload;
mod sockets;
mod streams;
mod timers;
mod upgrades;
mod uploads;
mod waits;

use crate::support::*;

on_both_reactors!(one_file_serves_a_socket);

fn one_file_serves_a_socket(io: Io) {
    let source = "app.ws('/echo', function(conn, data, kind) conn:send(data, kind) end)";
    Installation::empty(io).application(source).start().connect("/echo").assert_served();
}

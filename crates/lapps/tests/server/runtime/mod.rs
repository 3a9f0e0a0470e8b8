//! An application's worker under strain: who gets its time, what a client can make it hold, and how it stops.

mod fairness;
mod heap;
mod inputs;
mod recovery;
mod stop;
mod uploads;

use crate::app::harness::*;

fn call(method: &str, params: Value) -> Value {
    json!({"lapps": 1, "method": method, "params": params})
}

fn start_capped(home: Installation, bytes: usize) -> Server {
    let mut command = home.run_under_ulimit(&format!("-d {}", bytes / KIB));
    home.launch(&mut command)
}

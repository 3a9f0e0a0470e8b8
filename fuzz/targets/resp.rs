#![no_main]

use lapps_properties::RESP;

libfuzzer_sys::fuzz_target!(init: RESP.sow(env!("CARGO_MANIFEST_DIR")), |input: &[u8]| RESP.check(input));

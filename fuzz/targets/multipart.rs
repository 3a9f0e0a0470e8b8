#![no_main]

use lapps_properties::MULTIPART;

libfuzzer_sys::fuzz_target!(init: MULTIPART.sow(env!("CARGO_MANIFEST_DIR")), |input: &[u8]| MULTIPART.check(input));

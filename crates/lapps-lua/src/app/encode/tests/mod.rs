//! The codecs that go straight between bytes and tables agree with those that go through a document.

use lapps_doc::{cbor, json};
use mlua::{Function, Table};

use super::*;
use crate::call;

#[test]
fn any_lua_value_is_encoded_or_refused_as_its_document_is() {
    let lua = crate::native::new_state();
    let (values, compare): (Table, Function) = lua.load(include_str!("values.lua")).call(()).unwrap();
    let tables = Tables::new(&lua, &values).unwrap();
    for encoding in [Encoding::Json, Encoding::Cbor] {
        let direct = move |call: &Call| {
            conclude(
                call,
                with_encoded(call, tables, call.argument(1), encoding, |bytes| call.push_string(bytes)),
            )
        };
        let by_document = move |call: &Call| {
            let mut bytes = Vec::new();
            let document = tables.read(call, call.argument(1), encoding).map_err(|it| it.to_string());
            conclude(
                call,
                document
                    .map(|it| encoding.write(&it, &mut bytes).unwrap())
                    .map(|()| call.push_string(&bytes)),
            )
        };
        // Gives the value twice: straight from the bytes, and from their document.
        let decode = move |call: &Call| {
            let bytes = call.argument(1).with_string(<[u8]>::to_vec).unwrap();
            tables.codec.push(call, encoding, &bytes).unwrap().collect_if_due();
            let document = match encoding {
                Encoding::Json => json::decode(&bytes).unwrap(),
                Encoding::Cbor => cbor::decode(&bytes, usize::MAX).unwrap(),
            };
            tables.push(call, &document);
            Ok(2)
        };
        let functions =
            (call::function(&lua, direct), call::function(&lua, by_document), call::function(&lua, decode));
        let arguments = (functions.0.unwrap(), functions.1.unwrap(), functions.2.unwrap());
        let (encoded, refused): (u32, u32) = compare.call(arguments).unwrap();
        assert!(encoded > 2000 && refused > 500, "{encoded} encoded, {refused} refused");
    }
}

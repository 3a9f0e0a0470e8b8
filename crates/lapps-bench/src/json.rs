//! `lapps bench json`: the loop of `echo`, with documents to which the server adds a field.

use crate::documents::SIZE_MIN;
use crate::echo::{self, Figures, Options};
use crate::error::Error;
use crate::messages::Form;

pub fn measure(options: &mut Options) -> Result<Figures, Error> {
    if options.common.size < SIZE_MIN {
        return Err(Error::Options("a document takes at least 150 bytes; raise --size"));
    }
    (options.common.form, options.common.text) = (Form::Json, true);
    echo::measure(options)
}

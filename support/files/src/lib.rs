//! Files that people write, in whatever form their editor has saved them.

use std::path::Path;
use std::{fs, io};

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// What to say of a value that [`is_garbled`].
pub const NOT_TEXT: &str = "the value is not valid text; save the file as UTF-8";

/// UTF-8, unless a byte order mark says UTF-16. Bad bytes become U+FFFD: they do no harm in a
/// comment, and in a value the parser can name their line.
pub fn read_text(path: &Path) -> io::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&fs::read(path)?).0.into_owned())
}

pub fn is_garbled(value: &str) -> bool {
    value.contains(char::REPLACEMENT_CHARACTER)
}

/// All in a PEM file, and at least one.
pub fn certificates(path: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let unreadable = |cause: String| format!("cannot read certificates from {path}: {cause}");
    let text = read_text(path.as_ref()).map_err(|cause| unreadable(cause.to_string()))?;
    match CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(found) if found.is_empty() => Err(format!("{path} holds no PEM certificate")),
        found => found.map_err(|cause| unreadable(cause.to_string())),
    }
}

//! Building the URLs that calls go to.

use url::Url;

use crate::Error;

/// Appends percent-encoded segments to a URL's path.
///
/// Encoding is not enough for a slash, since WSGI servers decode `%2F` before they route, nor
/// for tabs and line breaks, which URL parsers drop.
pub(crate) fn join(base: &Url, segments: &[impl AsRef<str>]) -> Result<Url, Error> {
    let mut url = base.clone();
    for segment in segments.iter().map(AsRef::as_ref) {
        if matches!(segment, "" | "." | "..") || segment.contains(|c| c == '/' || c < ' ') {
            let message = format!("{segment:?} is not a valid name or id.");
            return Err(Error::bad_request(message));
        }
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().push(segment);
        }
    }
    Ok(url)
}

/// The URL of an API's version, whether or not `url` names the version already.
pub(crate) fn versioned(url: &Url, version: &str) -> Url {
    let path = url.path().trim_end_matches('/');
    let root = path.strip_suffix(&format!("/{version}")).unwrap_or(path);
    let mut versioned = url.clone();
    versioned.set_path(&format!("{root}/{version}"));
    versioned
}

pub(crate) fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

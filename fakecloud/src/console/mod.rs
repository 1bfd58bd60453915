//! The console: static files that hold nothing of any account. They call the API with the token, as any client does.

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, LOCATION, REFERRER_POLICY,
    X_CONTENT_TYPE_OPTIONS,
};
use hyper::{Method, Response, StatusCode};

/// Trusted types make the browser refuse to turn any string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

pub fn page(method: &Method, path: &str) -> Option<hyper::http::Result<Response<Full<Bytes>>>> {
    const SCRIPT: &str = "text/javascript; charset=utf-8";
    if !matches!(*method, Method::GET | Method::HEAD) {
        return None;
    }
    let (content_type, text) = match path {
        "/" | "/console/" => {
            return Some(
                Response::builder()
                    .status(StatusCode::FOUND)
                    .header(LOCATION, "/console")
                    .body(Full::default()),
            );
        }
        "/console" => ("text/html; charset=utf-8", include_str!("index.html")),
        "/console/style.css" => ("text/css; charset=utf-8", include_str!("style.css")),
        "/console/icon.svg" => ("image/svg+xml", include_str!("icon.svg")),
        "/console/api.js" => (SCRIPT, include_str!("api.js")),
        "/console/card.js" => (SCRIPT, include_str!("card.js")),
        "/console/changes.js" => (SCRIPT, include_str!("changes.js")),
        "/console/details.js" => (SCRIPT, include_str!("details.js")),
        "/console/dom.js" => (SCRIPT, include_str!("dom.js")),
        "/console/faults.js" => (SCRIPT, include_str!("faults.js")),
        "/console/journal.js" => (SCRIPT, include_str!("journal.js")),
        "/console/kinds.js" => (SCRIPT, include_str!("kinds.js")),
        "/console/main.js" => (SCRIPT, include_str!("main.js")),
        "/console/notices.js" => (SCRIPT, include_str!("notices.js")),
        "/console/parts.js" => (SCRIPT, include_str!("parts.js")),
        "/console/place.js" => (SCRIPT, include_str!("place.js")),
        "/console/resources.js" => (SCRIPT, include_str!("resources.js")),
        _ => return None,
    };
    let response = Response::builder()
        .header(CONTENT_TYPE, content_type)
        .header(CONTENT_SECURITY_POLICY, POLICY)
        .header(X_CONTENT_TYPE_OPTIONS, "nosniff")
        .header(REFERRER_POLICY, "same-origin")
        .header(CACHE_CONTROL, "no-cache");
    Some(response.body(text.into()))
}

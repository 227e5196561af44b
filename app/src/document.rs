//! The HTML round every page.

use http::header::CONTENT_SECURITY_POLICY;
use leptos::{nonce::use_nonce, prelude::*};
use leptos_meta::{MetaTags, provide_meta_context};

use crate::{Pages, guard::add_header};

pub fn document(options: LeptosOptions) -> impl IntoView {
    provide_meta_context();
    let nonce = use_nonce().map(|nonce| format!("'nonce-{nonce}'")).unwrap_or_default();
    let policy = format!(
        "default-src 'none'; script-src 'self' 'wasm-unsafe-eval' {nonce}; style-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    );
    add_header(CONTENT_SECURITY_POLICY, &policy);
    let assets = format!("/{}", options.site_pkg_dir);
    view! {
        <!DOCTYPE html>
        <html lang="en">
            <head>
                <meta charset="utf-8" />
                <meta name="viewport" content="width=device-width, initial-scale=1" />
                <meta name="robots" content="noindex" />
                <link rel="icon" href=format!("{assets}/icon.svg") />
                <link rel="stylesheet" href=format!("{assets}/style.css") />
                <HydrationScripts options islands=true />
                <MetaTags />
            </head>
            <body>
                <Pages />
            </body>
        </html>
    }
}

//! `/me`, where an end user sees what they have left. It uses nothing under `/admin`, which may be fenced off.

use leptos::prelude::*;
use spendgate_domain::wording::Voice;

pub const METER_JS: &str = include_str!("public/meter.js");
pub const ME_JS: &str = include_str!("public/me.js");
pub const PLAYGROUND_JS: &str = include_str!("public/playground.js");

pub fn page(voice: &Voice, is_demo: bool) -> String {
    let title = voice.say("meter-title", &[]);
    let notice = "This is a demo. You are a made-up user on a small plan, and the answers are pretend.";
    view! {
        <!DOCTYPE html>
        <html lang=voice.language>
            <head>
                <meta charset="utf-8" />
                <meta name="viewport" content="width=device-width, initial-scale=1" />
                <meta name="robots" content="noindex" />
                <title>{title.clone()}</title>
                <link rel="icon" href="/spendgate/v1/icon.svg" />
                <link rel="stylesheet" href="/spendgate/v1/style.css" />
                <script defer src="/spendgate/v1/meter.js"></script>
                <script type="module" src="/spendgate/v1/me.js"></script>
            </head>
            <body>
                <main class="me">
                    {is_demo.then(|| view! { <p class="demo-notice" lang="en">{notice}</p> })}
                    <section class="card">
                        <h1>{title}</h1>
                        <spendgate-meter all=""></spendgate-meter>
                        <p id="signed-out">{voice.say("link-expired", &[])}</p>
                    </section>
                    {is_demo.then(playground)}
                </main>
            </body>
        </html>
    }
    .to_html()
}

fn playground() -> AnyView {
    view! {
        <section class="card" lang="en">
            <header><h2>"Try to hit a limit"</h2><a href="/me/new">"Start again"</a></header>
            <p class="hint intro">"Your plan allows 8 requests a day, 5 a minute, 2 at once, and 2,000 characters in each."</p>
            <form id="playground">
                <div class="field">
                    <label><span class="label">"Message"</span><input name="prompt" value="What does Spendgate do?" required /></label>
                </div>
                <div class="actions">
                    <button class="button primary">"Send"</button>
                    <button class="button" data-calls="3">"Send 3 at once"</button>
                    <button class="button" data-length="2500">"Send too much"</button>
                </div>
            </form>
            <div id="answers"></div>
            <script type="module" src="/spendgate/v1/playground.js"></script>
        </section>
    }
    .into_any()
}

//! The stand-in as a proxy in front of a real controller, so that the real one can be given the same faults.

use super::http::{Reply, Request};
use super::patience;

/// The stand-in's own server sets these.
const NOT_PASSED_ON: [&str; 4] = ["connection", "content-length", "date", "transfer-encoding"];

pub async fn to(url: &str, request: &Request) -> Reply {
    exchange(url, request).await.unwrap_or_else(|_| Reply::proxy_page(502))
}

async fn exchange(url: &str, request: &Request) -> reqwest::Result<Reply> {
    let client = reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .timeout(patience())
        .build()?;
    let method = request.method.parse().expect("it arrived as a method");
    let mut outgoing = client
        .request(method, format!("{url}{}", request.target))
        .header("accept", "application/json");
    for (name, value) in [
        ("authorization", &request.authorization),
        ("content-type", &request.content_type),
    ] {
        if let Some(value) = value {
            outgoing = outgoing.header(name, value);
        }
    }

    let response = outgoing.body(request.body.clone()).send().await?;
    let mut reply = Reply::empty(response.status().as_u16());
    for (name, value) in response
        .headers()
        .iter()
        .filter(|(name, _)| !NOT_PASSED_ON.contains(&name.as_str()))
    {
        reply = reply.with_header(name.as_str(), &String::from_utf8_lossy(value.as_bytes()));
    }
    Ok(Reply {
        body: response.text().await?,
        ..reply
    })
}

//! The operator's own routes, which are never faulted, limited or journaled.

use fakecloud_sdk::Page;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Server;
use super::request::Request;
use super::routes::{Answer, json, unknown_route};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PageQuery {
    /// The nextPageToken of the page before
    page_token: Option<String>,
}

pub fn serves(path: &[&str]) -> bool {
    matches!(
        path,
        ["faults" | "journal" | "search", ..]
            | ["operations"]
            | [
                "instances",
                _,
                "user-data-digest" | "node" | "hold" | "release"
            ]
            | ["load-balancers", _, "targets"]
    )
}

pub async fn answer(
    server: &Server,
    account: &str,
    route: (&str, &[&str]),
    request: &mut Request,
) -> Answer {
    if route == ("POST", &["faults"]) {
        // The body arrives before the lock is taken, so a slow client holds up nobody.
        let fault = request.json().await?;
        return json(&server.cloud.lock().add_fault(account, fault)?);
    }
    let mut cloud = server.cloud.lock();
    match route {
        ("GET", ["faults"]) => json(&Page {
            items: cloud.faults(account),
            next_page_token: None,
        }),
        ("DELETE", ["faults"]) => {
            cloud.clear_faults(account);
            json(&serde_json::json!({}))
        }
        ("DELETE", ["faults", id]) => json(&cloud.remove_fault(account, id)?),
        ("GET", ["journal"]) => json(&cloud.journal(account, request.journal_query()?)),
        ("GET", ["operations"]) => {
            let PageQuery { page_token } = request.query()?;
            json(&cloud.inspect(account).list_operations(page_token))
        }
        ("GET", ["instances", id, "user-data-digest"]) => {
            json(&cloud.inspect(account).user_data_digest(id)?)
        }
        ("GET", ["instances", id, "node"]) => json(&cloud.inspect(account).node(id)?),
        ("POST", ["instances", id, "hold"]) => json(&cloud.inspect(account).hold(id)?),
        ("POST", ["instances", id, "release"]) => json(&cloud.inspect(account).release(id)?),
        ("GET", ["load-balancers", id, "targets"]) => json(&cloud.inspect(account).targets(id)?),
        ("GET", ["search", "instances"]) => {
            json(&cloud.inspect(account).search_instances(&request.query()?)?)
        }
        ("GET", ["search", "load-balancers"]) => {
            json(&cloud.inspect(account).search_balancers(&request.query()?)?)
        }
        ("GET", ["search", "groups"]) => {
            json(&cloud.inspect(account).search_groups(&request.query()?)?)
        }
        ("GET", ["search", "networks"]) => {
            json(&cloud.inspect(account).search_networks(&request.query()?)?)
        }
        ("GET", ["search", "operations"]) => json(
            &cloud
                .inspect(account)
                .search_operations(&request.query()?)?,
        ),
        ("GET", ["search", "journal"]) => {
            json(&cloud.inspect(account).search_journal(&request.query()?)?)
        }
        _ => Err(unknown_route()),
    }
}

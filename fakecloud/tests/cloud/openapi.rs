//! The OpenAPI document, held to what the cloud really takes and answers.

use std::collections::BTreeSet;

use fakecloud_sdk::Operation;
use reqwest::Method;
use serde_json::{Value, json};

use crate::fixtures::{Server, http};

/// Calls the cloud as a generated client would: knowing only the document.
struct Generated {
    server: Server,
    document: Value,
    called: BTreeSet<String>,
}

struct Route<'a> {
    method: Method,
    path: &'a str,
    operation: &'a Value,
}

impl Generated {
    fn routes(&self) -> impl Iterator<Item = Route<'_>> {
        self.document["paths"]
            .as_object()
            .unwrap()
            .iter()
            .flat_map(|(path, methods)| {
                methods
                    .as_object()
                    .unwrap()
                    .iter()
                    .map(|(method, operation)| Route {
                        method: method.to_uppercase().parse().unwrap(),
                        path,
                        operation,
                    })
            })
    }

    /// `arguments` holds the parameters by name, and the `body`. Every other query parameter is sent too.
    async fn call(&mut self, id: &str, arguments: Value, status: u16) -> Value {
        self.called.insert(id.into());
        let route = self
            .routes()
            .find(|route| route.operation["operationId"] == id)
            .unwrap();
        let mut path = route.path.to_owned();
        let mut query = Vec::new();
        for parameter in route.operation["parameters"].as_array().unwrap() {
            let parameter = self.resolve(parameter);
            let name = parameter["name"].as_str().unwrap();
            match (
                parameter["in"].as_str().unwrap(),
                parameter["schema"]["type"].as_str().unwrap(),
            ) {
                ("path", _) => {
                    path = path.replace(&format!("{{{name}}}"), arguments[name].as_str().unwrap())
                }
                ("query", "boolean") => query.push((name, "false")),
                ("query", "integer") => query.push((name, "1")),
                _ => {}
            }
        }
        let mut request = http()
            .request(route.method, format!("{}{path}", self.server.url))
            .query(&query);
        if route.operation["security"] != json!([]) {
            request = request.bearer_auth("one");
        }
        if let Some(body) = arguments.get("body") {
            self.check(json_schema(&route.operation["requestBody"]), body)
                .unwrap();
            request = request.json(body);
        }
        let response = request.send().await.unwrap();
        assert_eq!(response.status(), status, "{id}");
        let reply = response.json().await.unwrap();
        let described =
            &route.operation["responses"][if status == 200 { "200" } else { "default" }];
        if let Err(problem) = self.check(json_schema(self.resolve(described)), &reply) {
            panic!("{id}: {problem}");
        }
        reply
    }

    fn resolve<'a>(&'a self, schema: &'a Value) -> &'a Value {
        schema["$ref"]
            .as_str()
            .map_or(schema, |path| self.document.pointer(&path[1..]).unwrap())
    }

    /// Stricter than JSON Schema: a field that the document does not name is an error.
    fn check(&self, schema: &Value, value: &Value) -> Result<(), String> {
        let schema = self.resolve(schema);
        if schema == true || (value.is_null() && schema["nullable"] == true) {
            return Ok(());
        }
        let fits = match ["oneOf", "anyOf", "allOf"]
            .iter()
            .find_map(|key| schema[key].as_array())
        {
            Some(choices) => choices
                .iter()
                .any(|choice| self.check(choice, value).is_ok()),
            None => match schema["type"].as_str() {
                Some("string") => {
                    value.is_string()
                        && schema["enum"]
                            .as_array()
                            .is_none_or(|all| all.contains(value))
                }
                Some("integer") => value.is_u64(),
                Some("number") => value.is_number(),
                Some("boolean") => value.is_boolean(),
                Some("array") if let Some(items) = value.as_array() => {
                    return items
                        .iter()
                        .try_for_each(|item| self.check(&schema["items"], item));
                }
                Some("object") if let Some(fields) = value.as_object() => {
                    for (name, field) in fields {
                        let named = schema["properties"].get(name);
                        self.check(named.unwrap_or(&schema["additionalProperties"]), field)
                            .map_err(|problem| format!("{name}: {problem}"))?;
                    }
                    let mut required = schema["required"].as_array().into_iter().flatten();
                    required.all(|name| fields.contains_key(name.as_str().unwrap()))
                }
                _ => false,
            },
        };
        fits.then_some(())
            .ok_or_else(|| format!("{value} does not fit {schema}"))
    }
}

fn json_schema(message: &Value) -> &Value {
    &message["content"]["application/json"]["schema"]
}

#[tokio::test]
async fn every_documented_operation_answers_as_the_document_says() {
    let server = Server::instant();
    let document = server.get("openapi.json").await;
    let mut api = Generated {
        server,
        document,
        called: BTreeSet::new(),
    };

    let launch = json!({
        "name": "m", "instanceType": "small", "image": "acme-linux", "diskGiB": 8, "zone": "zone-b",
        "kubernetesVersion": "v1.34.0", "publicIP": true, "spot": true, "userData": "YQ==", "tags": {"a": "b"},
    });
    let made = api
        .call("create-instance", json!({"body": launch}), 200)
        .await;
    let instance = json!({"id": made["id"]});
    let fault = json!({"effect": {"type": "fail-boot"}, "operations": ["create-instance"], "count": 1, "probability": 1});
    let fault = api.call("add-fault", json!({"body": fault}), 200).await;
    let failed = api
        .call("create-instance", json!({"body": launch}), 200)
        .await;
    assert!(failed["stateReason"].is_string());
    let mut template = json!({"description": "d", "zones": ["zone-a"], "instance": launch});
    template["instance"]["zone"].take();
    let group =
        json!({"name": "g", "template": template, "desiredSize": 1, "protectMembers": true});
    let group = api.call("create-group", json!({"body": group}), 200).await;
    api.call(
        "add-fault",
        json!({"body": {"effect": {"type": "no-capacity"}}}),
        200,
    )
    .await;
    api.call("create-instance", json!({"body": launch}), 503)
        .await;
    api.call("create-load-balancer", json!({"body": {"name": ""}}), 422)
        .await;
    api.call(
        "update-tags",
        json!({"id": made["id"], "body": {"set": {"c": "d"}, "remove": ["a"]}}),
        200,
    )
    .await;
    let balancer = api
        .call(
            "create-load-balancer",
            json!({"body": {"name": "api"}}),
            200,
        )
        .await;
    let network = api
        .call(
            "create-network",
            json!({"body": {"name": "n", "cidr": "10.0.0.0/16"}}),
            200,
        )
        .await;
    let subnet = json!({"name": "s", "cidr": "10.0.0.0/20", "subnet": {"network": network["id"], "zone": "zone-a"}});
    let subnet = api
        .call("create-network", json!({"body": subnet}), 200)
        .await;
    api.call("delete-network", json!({"id": network["id"]}), 409)
        .await;
    api.call("list-networks", json!({}), 200).await;
    api.call("delete-network", json!({"id": subnet["id"]}), 200)
        .await;
    api.call("get-operation", json!({"id": "none"}), 404).await;
    for (id, body) in [
        ("resize-group", json!({"desiredSize": 2})),
        ("set-group-template", template),
        ("update-group-tags", json!({"set": {"c": "d"}})),
    ] {
        let changed = api
            .call(id, json!({"id": group["id"], "body": body}), 200)
            .await;
        assert!(changed["shortfall"].is_string());
    }
    api.call("prune-group-versions", json!({"id": group["id"]}), 200)
        .await;
    let member = json!({"id": group["id"], "instance": group["members"][0]["id"]});
    let balancer = json!({"id": balancer["id"], "instance": made["id"]});
    for (ids, arguments) in [
        (
            "get-instance get-logs get-node get-user-data-digest hold-boot release-boot",
            &instance,
        ),
        ("register get-load-balancer list-targets", &balancer),
        (
            "get-account get-catalogue get-health get-openapi get-journal list-faults",
            &json!({}),
        ),
        (
            "list-instances list-load-balancers search-instances search-load-balancers search-journal",
            &json!({}),
        ),
        ("get-group list-groups remove-member delete-group", &member),
        (
            "search-groups search-networks search-operations list-operations",
            &json!({}),
        ),
        ("deregister delete-load-balancer", &balancer),
        ("stop-instance start-instance terminate-instance", &instance),
        ("remove-fault clear-faults", &fault),
    ] {
        for id in ids.split(' ') {
            api.call(id, arguments.clone(), 200).await;
        }
    }

    let documented = api
        .routes()
        .map(|route| route.operation["operationId"].as_str().unwrap().to_owned());
    assert_eq!(api.called, documented.collect());
    assert!(
        Operation::ALL
            .iter()
            .all(|operation| api.called.contains(&operation.to_string()))
    );

    let schema = json!({"$ref": "#/components/schemas/Instance"});
    for (field, value) in [
        ("undocumented", json!(1)),
        ("diskGiB", json!("8")),
        ("name", json!(null)),
    ] {
        let mut wrong = made.clone();
        wrong[field] = value;
        api.check(&schema, &wrong).unwrap_err();
    }
}

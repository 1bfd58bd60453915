//! The API's OpenAPI document. Its schemas come from the types that the server reads and writes.

use fakecloud_sdk::{
    ACCOUNT_HEADER, Account, ActiveFault, ApiError, Catalogue, CreateGroup, CreateInstance,
    CreateLoadBalancer, CreateNetwork, Created, Fault, Group, IDEMPOTENCY_HEADER, Instance,
    Journal, LaunchTemplate, LoadBalancer, Logs, LongOperation, Network, NodeReport,
    OPERATOR_HEADER, Page, REGION_HEADER, REQUEST_ID_HEADER, ResizeGroup, UpdateTags,
    UserDataDigest, limits,
};
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::control::PageQuery;
use crate::model::search::{
    Found, FoundBalancer, FoundEntries, FoundGroup, FoundInstances, FoundNetwork, JournalSearch,
    Search, Targets,
};

pub fn document() -> Value {
    let mut api = Api::new();
    add_instances(&mut api);
    add_balancers(&mut api);
    add_networks(&mut api);
    add_groups(&mut api);
    add_operators_routes(&mut api);
    api.route::<LongOperation>(
        "get /operations/{id}",
        "get-operation",
        "How a create that ends later is going",
    );
    api.route::<Account>("get /account", "get-account", "The token's account");
    api.route::<Catalogue>(
        "get /catalogue",
        "get-catalogue",
        "What can be launched, and where",
    );
    api.route::<Map<String, Value>>("get /health", "get-health", "Whether the cloud is there")
        .public();
    api.route::<Map<String, Value>>("get /openapi.json", "get-openapi", "This document")
        .public();
    api.finish()
}

fn add_instances(api: &mut Api) {
    api.route::<Created<Instance>>("post /instances", "create-instance", "Launch an instance")
        .creates::<CreateInstance>();
    api.route::<Page<Instance>>("get /instances", "list-instances", "One page of instances")
        .lists();
    api.route::<Instance>("get /instances/{id}", "get-instance", "One instance");
    api.route::<Instance>(
        "delete /instances/{id}",
        "terminate-instance",
        "End an instance for good",
    );
    api.route::<Instance>(
        "post /instances/{id}/stop",
        "stop-instance",
        "Stop an instance",
    );
    api.route::<Instance>(
        "post /instances/{id}/start",
        "start-instance",
        "Start a stopped instance",
    );
    api.route::<Instance>(
        "patch /instances/{id}/tags",
        "update-tags",
        "Change its tags",
    )
    .body::<UpdateTags>();
    api.route::<Logs>(
        "get /instances/{id}/logs",
        "get-logs",
        "What it wrote to its console",
    );
}

fn add_balancers(api: &mut Api) {
    api.route::<Created<LoadBalancer>>(
        "post /load-balancers",
        "create-load-balancer",
        "Open a load balancer",
    )
    .creates::<CreateLoadBalancer>();
    api.route::<Page<LoadBalancer>>(
        "get /load-balancers",
        "list-load-balancers",
        "One page of load balancers",
    )
    .lists();
    api.route::<LoadBalancer>(
        "get /load-balancers/{id}",
        "get-load-balancer",
        "One load balancer",
    );
    api.route::<LoadBalancer>(
        "delete /load-balancers/{id}",
        "delete-load-balancer",
        "Close it for good",
    );
    api.route::<LoadBalancer>(
        "put /load-balancers/{id}/targets/{instance}",
        "register",
        "Add a target",
    );
    api.route::<LoadBalancer>(
        "delete /load-balancers/{id}/targets/{instance}",
        "deregister",
        "Remove a target",
    );
}

fn add_networks(api: &mut Api) {
    api.route::<Created<Network>>(
        "post /networks",
        "create-network",
        "Make a network, or a subnet of one",
    )
    .creates::<CreateNetwork>();
    api.route::<Page<Network>>(
        "get /networks",
        "list-networks",
        "One page of networks and subnets",
    )
    .lists();
    api.route::<Network>(
        "delete /networks/{id}",
        "delete-network",
        "Delete one that nothing is in",
    );
}

fn add_groups(api: &mut Api) {
    api.route::<Created<Group>>("post /groups", "create-group", "Make an instance group")
        .creates::<CreateGroup>();
    api.route::<Page<Group>>("get /groups", "list-groups", "One page of groups")
        .lists();
    api.route::<Group>(
        "get /groups/{id}",
        "get-group",
        "One group, with its members",
    );
    api.route::<Group>(
        "put /groups/{id}/size",
        "resize-group",
        "Set its desired size",
    )
    .body::<ResizeGroup>();
    api.route::<Group>(
        "put /groups/{id}/template",
        "set-group-template",
        "Set what later members launch from",
    )
    .body::<LaunchTemplate>();
    api.route::<Group>(
        "delete /groups/{id}/unused-versions",
        "prune-group-versions",
        "Delete the older versions of its template that no member uses",
    );
    api.route::<Group>(
        "patch /groups/{id}/tags",
        "update-group-tags",
        "Change its own tags",
    )
    .body::<UpdateTags>();
    api.route::<Group>(
        "delete /groups/{id}/members/{instance}",
        "remove-member",
        "End one member, and keep the desired size",
    );
    api.route::<Group>(
        "delete /groups/{id}",
        "delete-group",
        "End it and its members for good",
    );
}

fn add_operators_routes(api: &mut Api) {
    api.route::<Page<ActiveFault>>("get /faults", "list-faults", "The faults that are set");
    api.route::<ActiveFault>("post /faults", "add-fault", "Set a fault")
        .body::<Fault>();
    api.route::<Map<String, Value>>("delete /faults", "clear-faults", "Remove every fault");
    api.route::<ActiveFault>("delete /faults/{id}", "remove-fault", "Remove one fault");
    api.route::<Journal>(
        "get /journal",
        "get-journal",
        "One page of the journal, oldest first",
    )
    .parameter(
        "query",
        "after",
        json!({"type": "integer", "format": "int64"}),
        "Only entries after this sequence number",
    );
    api.route::<Page<LongOperation>>(
        "get /operations",
        "list-operations",
        "One page of operations, oldest first",
    )
    .query::<PageQuery>();
    api.route::<UserDataDigest>(
        "get /instances/{id}/user-data-digest",
        "get-user-data-digest",
        "The digest of its user data",
    );
    api.route::<NodeReport>(
        "get /instances/{id}/node",
        "get-node",
        "Whether it has a Node, and why not",
    );
    api.route::<NodeReport>(
        "post /instances/{id}/hold",
        "hold-boot",
        "Keep kubeadm from running on it",
    );
    api.route::<NodeReport>(
        "post /instances/{id}/release",
        "release-boot",
        "Let kubeadm run on it",
    );
    api.route::<Targets>(
        "get /load-balancers/{id}/targets",
        "list-targets",
        "Its targets, by name and state",
    );
    api.route::<FoundInstances>(
        "get /search/instances",
        "search-instances",
        "Search instances",
    )
    .query::<Search>();
    api.route::<Found<FoundBalancer>>(
        "get /search/load-balancers",
        "search-load-balancers",
        "Search load balancers",
    )
    .query::<Search>();
    api.route::<Found<FoundGroup>>("get /search/groups", "search-groups", "Search groups")
        .query::<Search>();
    api.route::<Found<FoundNetwork>>(
        "get /search/networks",
        "search-networks",
        "Search networks and subnets",
    )
    .query::<Search>();
    api.route::<Found<LongOperation>>(
        "get /search/operations",
        "search-operations",
        "Search operations",
    )
    .query::<Search>();
    api.route::<FoundEntries>(
        "get /search/journal",
        "search-journal",
        "Search the journal",
    )
    .query::<JournalSearch>();
}

struct Api {
    schemas: SchemaGenerator,
    paths: Value,
}

/// One operation, while it is being described.
struct Route<'a> {
    schemas: &'a mut SchemaGenerator,
    operation: &'a mut Value,
}

impl Api {
    /// OpenAPI 3.0, which more client generators read than 3.1.
    fn new() -> Self {
        Self {
            schemas: SchemaSettings::openapi3().into_generator(),
            paths: json!({}),
        }
    }

    /// `route` is a method and a path under `/v1`, and `T` is the reply.
    fn route<T: JsonSchema>(&mut self, route: &str, id: &str, summary: &str) -> Route<'_> {
        let (method, path) = route.split_once(' ').unwrap_or_default();
        let in_path = path
            .split('/')
            .filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'))
            .map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}));
        let headers = ["ExpectedAccount", "Operator", "Region"]
            .map(|name| json!({"$ref": format!("#/components/parameters/{name}")}));
        let operation = &mut self.paths[format!("/v1{path}")][method];
        *operation = json!({
            "operationId": id,
            "summary": summary,
            "parameters": in_path.chain(headers).collect::<Value>(),
            "responses": {
                "200": {"description": "Success", "content": content::<T>(&mut self.schemas)},
                "default": {"$ref": "#/components/responses/Error"},
            },
        });
        Route {
            schemas: &mut self.schemas,
            operation,
        }
    }

    fn finish(mut self) -> Value {
        let header = |kind: &str, description: &str| json!({"description": description, "schema": {"type": kind}});
        let error = json!({
            "description": "The cloud said no. After a 5xx the call may still have taken effect.",
            "headers": {
                REQUEST_ID_HEADER: header("string", "Different in every reply"),
                "retry-after": header("integer", "With RateLimited, the seconds to wait"),
            },
            "content": content::<ApiError>(&mut self.schemas),
        });
        let mut schemas = self.schemas.take_definitions(true);
        for schema in schemas
            .values_mut()
            .filter_map(|schema| <&mut Schema>::try_from(schema).ok())
        {
            RecursiveTransform(join_enumeration).transform(schema);
        }
        json!({
            "openapi": "3.0.3",
            "info": {
                "title": "fakecloud",
                "description": env!("CARGO_PKG_DESCRIPTION"),
                "version": env!("CARGO_PKG_VERSION"),
            },
            "security": [{"token": []}],
            "paths": self.paths,
            "components": {
                "schemas": schemas,
                "responses": {"Error": error},
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
                "parameters": {
                    "ExpectedAccount": parameter("header", ACCOUNT_HEADER, json!({"type": "string"}), "The call fails unless the token belongs to this account"),
                    "Region": parameter("header", REGION_HEADER, json!({"type": "string"}), "The region that the call is about"),
                    "Operator": parameter("header", OPERATOR_HEADER, json!({"type": "boolean"}), "No fault, lag or rate limit applies, and no counter moves"),
                },
            },
        })
    }
}

impl Route<'_> {
    fn public(&mut self) {
        self.operation["security"] = json!([]);
    }

    fn body<T: JsonSchema>(&mut self) {
        self.operation["requestBody"] =
            json!({"required": true, "content": content::<T>(self.schemas)});
    }

    fn creates<T: JsonSchema>(&mut self) {
        self.body::<T>();
        self.parameter(
            "header",
            IDEMPOTENCY_HEADER,
            json!({"type": "string"}),
            "A key that the account has used returns what that key made",
        );
    }

    fn lists(&mut self) {
        let size = json!({"type": "integer", "minimum": 1, "maximum": limits::PAGE_ITEMS});
        let tags = json!({"type": "object", "additionalProperties": {"type": "string"}});
        self.parameter(
            "query",
            "live",
            json!({"type": "boolean"}),
            "Leaves out what is terminated",
        );
        self.parameter("query", "pageSize", size, "The most items to return");
        self.parameter(
            "query",
            "pageToken",
            json!({"type": "string"}),
            "The nextPageToken of the page before",
        );
        // By OpenAPI's default style, each entry of an object is a parameter of its own.
        self.parameter(
            "query",
            "tags",
            tags,
            r#"Tags that must all match. Each key starts with `tag.`, as in {"tag.team": "web"}"#,
        );
    }

    /// Each field of `T` is a parameter.
    fn query<T: JsonSchema>(&mut self) {
        let schema = SchemaSettings::openapi3()
            .into_generator()
            .into_root_schema_for::<T>();
        for (name, field) in schema.as_value()["properties"]
            .as_object()
            .into_iter()
            .flatten()
        {
            let description = field["description"].as_str().unwrap_or_default();
            self.parameter("query", name, json!({"type": field["type"]}), description);
        }
    }

    fn parameter(&mut self, place: &str, name: &str, schema: Value, description: &str) {
        if let Some(parameters) = self.operation["parameters"].as_array_mut() {
            parameters.push(parameter(place, name, schema, description));
        }
    }
}

fn parameter(place: &str, name: &str, schema: Value, description: &str) -> Value {
    json!({"name": name, "in": place, "description": description, "schema": schema})
}

fn content<T: JsonSchema>(schemas: &mut SchemaGenerator) -> Value {
    json!({"application/json": {"schema": schemas.subschema_for::<T>()}})
}

/// Each documented variant of an enum gets a schema of its own, which generators would turn into a type of its own.
fn join_enumeration(schema: &mut Schema) {
    let Some(Value::Array(variants)) = schema.get("oneOf") else {
        return;
    };
    let values: Option<Vec<_>> = variants
        .iter()
        .map(|variant| variant["enum"].as_array().cloned())
        .collect();
    if let Some(values) = values {
        // The extension that generators read, with a text for each value.
        let text = |variant: &Value| json!(variant["description"].as_str().unwrap_or_default());
        let texts = variants.iter().zip(&values);
        let texts = texts.flat_map(|(variant, values)| vec![text(variant); values.len()]);
        let texts = Value::from_iter(texts);
        schema.insert("x-enum-descriptions".into(), texts);
        schema.remove("oneOf");
        schema.insert("type".into(), "string".into());
        schema.insert("enum".into(), values.concat().into());
    }
}

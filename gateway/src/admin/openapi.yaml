# Served as /admin/v1.0/openapi.json. tests/src/admin/openapi.rs holds it to the routes and answers.
openapi: 3.1.0
info:
  title: Trefoil Admin API
  version: "1.0"
  description: Pods, L2 gateways, networks and jobs. It extends Tricircle's Admin API, and needs the admin role.
security: [{token: []}]

paths:
  /:
    get:
      operationId: listVersions
      summary: List the versions of this API
      security: []
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema:
                type: object
                required: [versions]
                properties:
                  versions:
                    type: array
                    items:
                      type: object
                      required: [id, status, updated, links]
                      properties:
                        id: {type: string}
                        status: {type: string}
                        updated: {type: string}
                        links: {type: array, items: {$ref: "#/components/schemas/Link"}}
        default: {$ref: "#/components/responses/Refusal"}

  /v1.0:
    get:
      operationId: showVersion
      summary: Describe this version
      security: []
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema:
                type: object
                required: [version, links]
                properties:
                  version: {type: string}
                  links: {type: array, items: {$ref: "#/components/schemas/Link"}}
        default: {$ref: "#/components/responses/Refusal"}

  /v1.0/openapi.json:
    get:
      operationId: showDescription
      summary: Get this description
      security: []
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object}
        default: {$ref: "#/components/responses/Refusal"}

  /v1.0/pods:
    get:
      operationId: listPods
      summary: List pods
      parameters:
        - {name: probe, in: query, schema: {type: boolean}, description: "Whether to call the pods first, so that their health is fresh"}
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [pods], properties: {pods: {type: array, items: {$ref: "#/components/schemas/Pod"}}}}
        default: {$ref: "#/components/responses/Refusal"}
    post:
      operationId: createPod
      summary: Create a pod
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [pod], properties: {pod: {$ref: "#/components/schemas/PodChange"}}}
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [pod], properties: {pod: {$ref: "#/components/schemas/Pod"}}}
        default: {$ref: "#/components/responses/Refusal"}

  /v1.0/pods/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string, format: uuid}}]
    get:
      operationId: showPod
      summary: Show a pod
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [pod], properties: {pod: {$ref: "#/components/schemas/Pod"}}}
        default: {$ref: "#/components/responses/Refusal"}
    put:
      operationId: updatePod
      summary: Change a pod
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [pod], properties: {pod: {$ref: "#/components/schemas/PodChange"}}}
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [pod], properties: {pod: {$ref: "#/components/schemas/Pod"}}}
        default: {$ref: "#/components/responses/Refusal"}
    delete:
      operationId: deletePod
      summary: Delete a pod
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, properties: {}}
        default: {$ref: "#/components/responses/Refusal"}

  /v1.0/pods/{id}/abandon:
    parameters: [{name: id, in: path, required: true, schema: {type: string, format: uuid}}]
    post:
      operationId: abandonPod
      summary: Give up all that a dead pod holds
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [abandoned], properties: {abandoned: {$ref: "#/components/schemas/Losses"}}}
        default: {$ref: "#/components/responses/Refusal"}

  /v1.0/l2_gateways:
    get:
      operationId: listGateways
      summary: List gateways
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [l2_gateways], properties: {l2_gateways: {type: array, items: {$ref: "#/components/schemas/Gateway"}}}}
        default: {$ref: "#/components/responses/Refusal"}
    post:
      operationId: createGateway
      summary: Create a gateway
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [l2_gateway], properties: {l2_gateway: {$ref: "#/components/schemas/GatewayChange"}}}
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [l2_gateway, warnings], properties: {l2_gateway: {$ref: "#/components/schemas/Gateway"}, warnings: {type: array, items: {type: string}}}}
        default: {$ref: "#/components/responses/Refusal"}

  /v1.0/l2_gateways/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string, format: uuid}}]
    get:
      operationId: showGateway
      summary: Show a gateway
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [l2_gateway], properties: {l2_gateway: {$ref: "#/components/schemas/Gateway"}}}
        default: {$ref: "#/components/responses/Refusal"}
    put:
      operationId: updateGateway
      summary: Change a gateway
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [l2_gateway], properties: {l2_gateway: {$ref: "#/components/schemas/GatewayChange"}}}
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [l2_gateway], properties: {l2_gateway: {$ref: "#/components/schemas/Gateway"}}}
        default: {$ref: "#/components/responses/Refusal"}
    delete:
      operationId: deleteGateway
      summary: Delete a gateway
      parameters:
        - {name: force, in: query, schema: {type: boolean}, description: "Whether to delete it although it carries networks"}
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, properties: {}}
        default: {$ref: "#/components/responses/Refusal"}

  /v1.0/l2_gateways/{id}/status:
    parameters: [{name: id, in: path, required: true, schema: {type: string, format: uuid}}]
    get:
      operationId: showGatewayStatus
      summary: Ask a gateway which networks it holds
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [status], properties: {status: {$ref: "#/components/schemas/GatewayStatus"}}}
        default: {$ref: "#/components/responses/Refusal"}

  /v1.0/l2_gateways/{id}/key:
    parameters: [{name: id, in: path, required: true, schema: {type: string, format: uuid}}]
    post:
      operationId: rotateGatewayKey
      summary: Have an agent make a new WireGuard key, and tell the others
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [l2_gateway], properties: {l2_gateway: {$ref: "#/components/schemas/Gateway"}}}
        default: {$ref: "#/components/responses/Refusal"}

  /v1.0/links:
    get:
      operationId: listLinks
      summary: Ask the gateways about their links to one another
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [links], properties: {links: {type: array, items: {$ref: "#/components/schemas/GatewayLink"}}}}
        default: {$ref: "#/components/responses/Refusal"}
    put:
      operationId: chooseLinks
      summary: Say whether the links between two pods are encrypted
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [link], properties: {link: {$ref: "#/components/schemas/LinkChoice"}}}
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [link], properties: {link: {$ref: "#/components/schemas/LinkChoice"}}}
        default: {$ref: "#/components/responses/Refusal"}

  /v1.0/l2_connections:
    get:
      operationId: listConnections
      summary: Compare what is wanted and observed of each network at each gateway
      parameters:
        - {name: network_id, in: query, schema: {type: string, format: uuid}}
        - {name: gateway_id, in: query, schema: {type: string, format: uuid}}
        - {name: pod_id, in: query, schema: {type: string, format: uuid}}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/marker"
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema:
                type: object
                required: [l2_connections]
                properties:
                  l2_connections: {type: array, items: {$ref: "#/components/schemas/Connection"}}
                  l2_connections_links: {type: array, items: {$ref: "#/components/schemas/Link"}, description: "The next page, after a full one"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1.0/l2_remote_connections:
    get:
      operationId: listRemoteConnections
      summary: Compare what is wanted and observed of each gateway's peers
      parameters:
        - {name: network_id, in: query, schema: {type: string, format: uuid}}
        - {name: gateway_id, in: query, schema: {type: string, format: uuid}}
        - {name: pod_id, in: query, schema: {type: string, format: uuid}}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/marker"
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema:
                type: object
                required: [l2_remote_connections]
                properties:
                  l2_remote_connections: {type: array, items: {$ref: "#/components/schemas/RemoteConnection"}}
                  l2_remote_connections_links: {type: array, items: {$ref: "#/components/schemas/Link"}, description: "The next page, after a full one"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1.0/l2_remote_macs:
    get:
      operationId: listRemoteMacs
      summary: Compare what is wanted and observed of each gateway's entries for ports in other pods
      parameters:
        - {name: network_id, in: query, schema: {type: string, format: uuid}}
        - {name: gateway_id, in: query, schema: {type: string, format: uuid}}
        - {name: pod_id, in: query, schema: {type: string, format: uuid}}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/marker"
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema:
                type: object
                required: [l2_remote_macs]
                properties:
                  l2_remote_macs: {type: array, items: {$ref: "#/components/schemas/RemoteMac"}}
                  l2_remote_macs_links: {type: array, items: {$ref: "#/components/schemas/Link"}, description: "The next page, after a full one"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1.0/networks:
    get:
      operationId: listNetworks
      summary: List all projects' networks, by name
      parameters:
        - {name: name, in: query, schema: {type: string}}
        - {name: search, in: query, schema: {type: string}, description: "Part of a name, or a whole id"}
        - {name: project_id, in: query, schema: {type: string}}
        - {name: pod_id, in: query, schema: {type: string, format: uuid}}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/marker"
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema:
                type: object
                required: [networks]
                properties:
                  networks: {type: array, items: {$ref: "#/components/schemas/NetworkSummary"}}
                  networks_links: {type: array, items: {$ref: "#/components/schemas/Link"}, description: "The next page, after a full one"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1.0/networks/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string, format: uuid}}]
    get:
      operationId: showNetwork
      summary: Show a network in its pods, asking its gateways
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [network], properties: {network: {$ref: "#/components/schemas/Network"}}}
        default: {$ref: "#/components/responses/Refusal"}

  /v1.0/bindings:
    get:
      operationId: listBindings
      summary: List bindings
      parameters:
        - {name: tenant_id, in: query, schema: {type: string}}
        - {name: pod_id, in: query, schema: {type: string, format: uuid}}
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [pod_bindings], properties: {pod_bindings: {type: array, items: {$ref: "#/components/schemas/Binding"}}}}
        default: {$ref: "#/components/responses/Refusal"}
    post:
      operationId: createBinding
      summary: Create a binding
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [pod_binding], properties: {pod_binding: {$ref: "#/components/schemas/NewBinding"}}}
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [pod_binding], properties: {pod_binding: {$ref: "#/components/schemas/Binding"}}}
        default: {$ref: "#/components/responses/Refusal"}

  /v1.0/bindings/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string, format: uuid}}]
    get:
      operationId: showBinding
      summary: Show a binding
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [pod_binding], properties: {pod_binding: {$ref: "#/components/schemas/Binding"}}}
        default: {$ref: "#/components/responses/Refusal"}
    delete:
      operationId: deleteBinding
      summary: Delete a binding
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, properties: {}}
        default: {$ref: "#/components/responses/Refusal"}

  /v1.0/routings:
    get:
      operationId: listRoutings
      summary: List routings
      parameters:
        - {name: id, in: query, schema: {type: integer}}
        - {name: resource_type, in: query, schema: {type: string}}
        - {name: top_id, in: query, schema: {type: string}}
        - {name: bottom_id, in: query, schema: {type: string}}
        - {name: pod_id, in: query, schema: {type: string, format: uuid}}
        - {name: created_at, in: query, schema: {type: string}}
        - {name: updated_at, in: query, schema: {type: string}}
        - {name: project_id, in: query, schema: {type: string}}
        - {name: all_projects, in: query, schema: {type: boolean}}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/marker"
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema:
                type: object
                required: [routings]
                properties:
                  routings: {type: array, items: {$ref: "#/components/schemas/Routing"}}
                  routings_links: {type: array, items: {$ref: "#/components/schemas/Link"}, description: "The next page, after a full one"}
        default: {$ref: "#/components/responses/Refusal"}
    post:
      operationId: createRouting
      summary: Create a routing
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [routing], properties: {routing: {$ref: "#/components/schemas/RoutingChange"}}}
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [routing], properties: {routing: {$ref: "#/components/schemas/Routing"}}}
        default: {$ref: "#/components/responses/Refusal"}

  /v1.0/routings/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: integer}}]
    get:
      operationId: showRouting
      summary: Show a routing
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [routing], properties: {routing: {$ref: "#/components/schemas/Routing"}}}
        default: {$ref: "#/components/responses/Refusal"}
    put:
      operationId: updateRouting
      summary: Change a routing
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [routing], properties: {routing: {$ref: "#/components/schemas/RoutingChange"}}}
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [routing], properties: {routing: {$ref: "#/components/schemas/Routing"}}}
        default: {$ref: "#/components/responses/Refusal"}
    delete:
      operationId: deleteRouting
      summary: Delete a routing
      responses:
        "200":
          description: Success
        default: {$ref: "#/components/responses/Refusal"}

  /v1.0/jobs:
    get:
      operationId: listJobs
      summary: List jobs
      parameters:
        - {name: type, in: query, schema: {type: string}}
        - {name: status, in: query, schema: {type: string}}
        - {name: kind, in: query, schema: {type: string}}
        - {name: pod_id, in: query, schema: {type: string, format: uuid}}
        - {name: resource_id, in: query, schema: {type: string, format: uuid}}
        - {name: request_id, in: query, schema: {type: string}}
        - {name: pending, in: query, schema: {type: boolean}, description: "If true, only jobs that have a change to carry or have failed"}
        - {name: project_id, in: query, schema: {type: string}}
        - {name: all_projects, in: query, schema: {type: boolean}}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/marker"
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema:
                type: object
                required: [jobs]
                properties:
                  jobs: {type: array, items: {$ref: "#/components/schemas/Job"}}
                  jobs_links: {type: array, items: {$ref: "#/components/schemas/Link"}, description: "The next page, after a full one"}
        default: {$ref: "#/components/responses/Refusal"}
    post:
      operationId: createJob
      summary: Create a job
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [job], properties: {job: {$ref: "#/components/schemas/NewJob"}}}
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [job], properties: {job: {$ref: "#/components/schemas/Job"}}}
        default: {$ref: "#/components/responses/Refusal"}

  /v1.0/jobs/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string, format: uuid}}]
    get:
      operationId: showJob
      summary: Show a job
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [job], properties: {job: {$ref: "#/components/schemas/Job"}}}
        default: {$ref: "#/components/responses/Refusal"}
    put:
      operationId: redoJob
      summary: Run a new or failed job now
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [job], properties: {job: {$ref: "#/components/schemas/Job"}}}
        default: {$ref: "#/components/responses/Refusal"}
    delete:
      operationId: deleteJob
      summary: Delete a job
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, properties: {}}
        default: {$ref: "#/components/responses/Refusal"}

  /v1.0/jobs/detail:
    get:
      operationId: listJobsInDetail
      summary: The same as /jobs
      parameters:
        - {name: type, in: query, schema: {type: string}}
        - {name: status, in: query, schema: {type: string}}
        - {name: kind, in: query, schema: {type: string}}
        - {name: pod_id, in: query, schema: {type: string, format: uuid}}
        - {name: resource_id, in: query, schema: {type: string, format: uuid}}
        - {name: request_id, in: query, schema: {type: string}}
        - {name: pending, in: query, schema: {type: boolean}, description: "If true, only jobs that have a change to carry or have failed"}
        - {name: project_id, in: query, schema: {type: string}}
        - {name: all_projects, in: query, schema: {type: boolean}}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/marker"
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema:
                type: object
                required: [jobs]
                properties:
                  jobs: {type: array, items: {$ref: "#/components/schemas/Job"}}
                  jobs_links: {type: array, items: {$ref: "#/components/schemas/Link"}, description: "The next page, after a full one"}
        default: {$ref: "#/components/responses/Refusal"}

  /v1.0/jobs/schemas:
    get:
      operationId: listJobSchemas
      summary: List the types of job
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [schemas], properties: {schemas: {type: array, items: {$ref: "#/components/schemas/JobSchema"}}}}
        default: {$ref: "#/components/responses/Refusal"}

  /v1.0/routers/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string, format: uuid}}]
    get:
      operationId: showRouter
      summary: Show which pods do a router's work
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [router], properties: {router: {$ref: "#/components/schemas/Router"}}}
        default: {$ref: "#/components/responses/Refusal"}
    put:
      operationId: updateRouter
      summary: Keep a router out of some pods
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [router], properties: {router: {$ref: "#/components/schemas/RouterChange"}}}
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [router], properties: {router: {$ref: "#/components/schemas/Router"}}}
        default: {$ref: "#/components/responses/Refusal"}

  /v1.0/pod_choice:
    post:
      operationId: explainPodChoice
      summary: Ask where a boot would go
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [pod_choice], properties: {pod_choice: {$ref: "#/components/schemas/Question"}}}
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [pod_choice], properties: {pod_choice: {$ref: "#/components/schemas/PodChoice"}}}
        default: {$ref: "#/components/responses/Refusal"}

  /v1.0/trace:
    get:
      operationId: trace
      summary: Find what keeps two ports or servers from talking
      parameters:
        - {name: from, in: query, required: true, schema: {type: string}, description: "The name or id of a port or server"}
        - {name: to, in: query, required: true, schema: {type: string}, description: "The same"}
        - {name: protocol, in: query, schema: {type: string}, description: "By default icmp, or tcp if a port is given"}
        - {name: port, in: query, schema: {type: integer}}
        - {name: ip_version, in: query, schema: {type: integer}}
      responses:
        "200":
          description: Success
          content:
            application/json:
              schema: {type: object, required: [trace], properties: {trace: {$ref: "#/components/schemas/Trace"}}}
        default: {$ref: "#/components/responses/Refusal"}

components:
  securitySchemes:
    token: {type: apiKey, in: header, name: X-Auth-Token, description: A project-scoped Keystone token}
  parameters:
    limit: {name: limit, in: query, schema: {type: integer}, description: At most 2000}
    marker: {name: marker, in: query, schema: {type: string}, description: The id that the page starts after}
  responses:
    Refusal:
      description: A fault under a key such as badRequest. The 409 and 422 of pods and bindings are plain text.
      content:
        application/json:
          schema: {type: object, additionalProperties: {$ref: "#/components/schemas/Fault"}}
        text/plain:
          schema: {type: string}
  schemas:
    Time: {type: string, description: "UTC, as 2030-01-31 12:00:00"}
    Role: {type: string, enum: [active, standby]}
    PortStatus:
      description: "Of a gateway's port, as last observed. Null while a new port comes up"
      anyOf: [{type: string, enum: [up, down, not_ready, cut_off, unknown]}, {type: "null"}]
    Sync: {type: string, enum: [in_sync, degraded, syncing, failing]}
    Link:
      type: object
      required: [rel, href]
      properties:
        rel: {type: string}
        href: {type: string}
    Fault:
      type: object
      required: [code, message]
      properties:
        code: {type: integer}
        message: {type: string}
        title: {type: string}
    Pod:
      type: object
      required: [pod_id, region_name, pod_name, own_zones, az_name, pod_az_name, zones, dc_name, vlan_ranges, vni_ranges, max_vni,
        service_addresses, maintenance, resource_affinity_tag, capacity_threshold, asymmetric_routing, capacity, health]
      properties:
        pod_id: {type: string, format: uuid}
        region_name: {type: string, description: "The pod's region in Keystone's catalog"}
        pod_name: {type: string, description: "The same as region_name"}
        own_zones: {type: boolean, description: "Users see each of the pod's own zones. A record with neither this nor az_name is the top region"}
        az_name: {type: string, description: "The one zone that users see the pod as. With own_zones, their name for pod_az_name"}
        pod_az_name: {type: string, description: "The zone to ask the pod for when users ask for az_name"}
        dc_name: {type: string}
        vlan_ranges: {type: array, items: {type: string}, description: "What the pod allocates from by itself, as physnet1:2000:2999"}
        vni_ranges: {type: array, items: {type: string}, description: "The same, as 1:4000"}
        max_vni: {type: integer}
        service_addresses: {type: integer}
        maintenance: {type: boolean}
        resource_affinity_tag: {type: string}
        capacity_threshold: {type: integer, description: "The percentage at which the pod counts as full"}
        asymmetric_routing: {type: boolean}
        zones:
          type: object
          description: "What users call the zones that the pod offers"
          required: [server, volume]
          properties:
            server: {type: array, items: {type: string}}
            volume: {type: array, items: {type: string}}
        capacity: {type: object, additionalProperties: {$ref: "#/components/schemas/Capacity"}, description: "By workload: server and volume"}
        health:
          type: object
          required: [status, services, jobs]
          properties:
            status: {type: string, enum: [up, degraded, down, unknown]}
            services: {type: object, additionalProperties: {type: string, enum: [up, down]}, description: "By service, for those that this process has called of late"}
            jobs:
              type: object
              required: [waiting, failing]
              properties:
                waiting: {type: integer}
                failing: {type: integer}
    PodChange:
      type: object
      description: "What is left out keeps its value. A new pod needs region_name."
      properties:
        region_name: {type: string, description: "The pod's region in Keystone's catalog"}
        pod_name: {type: string, description: "The same as region_name"}
        own_zones: {type: boolean, description: "Users see each of the pod's own zones. A record with neither this nor az_name is the top region"}
        az_name: {type: string, description: "The one zone that users see the pod as. With own_zones, their name for pod_az_name"}
        pod_az_name: {type: string, description: "The zone to ask the pod for when users ask for az_name"}
        dc_name: {type: string}
        vlan_ranges: {type: array, items: {type: string}, description: "What the pod allocates from by itself, as physnet1:2000:2999"}
        vni_ranges: {type: array, items: {type: string}, description: "The same, as 1:4000"}
        max_vni: {type: integer}
        service_addresses: {type: integer}
        maintenance: {type: boolean}
        resource_affinity_tag: {type: string}
        capacity_threshold: {type: integer, description: "The percentage at which the pod counts as full"}
        asymmetric_routing: {type: boolean}
    Capacity:
      type: object
      required: [offered, usage, zone_usage, read_at, error]
      properties:
        offered: {type: boolean}
        usage: {type: object, additionalProperties: {$ref: "#/components/schemas/Usage"}, description: "By resource, such as VCPU"}
        zone_usage:
          description: "The same by the pod's name for each zone, if it offers several"
          anyOf:
            - {type: object, additionalProperties: {type: object, additionalProperties: {$ref: "#/components/schemas/Usage"}}}
            - {type: "null"}
        read_at: {anyOf: [{$ref: "#/components/schemas/Time"}, {type: "null"}]}
        error: {type: [string, "null"]}
    Usage:
      type: object
      required: [used, total]
      properties:
        used: {type: integer}
        total: {type: integer}
    Losses:
      type: object
      required: [servers, volumes, snapshots]
      properties:
        servers: {type: array, items: {type: string, format: uuid}}
        volumes: {type: array, items: {type: string, format: uuid}}
        snapshots: {type: array, items: {type: string, format: uuid}}
    Gateway:
      type: object
      required: [id, pod_id, driver, url, host, tunnel_ip, endpoint, public_key, population, drained, ca_certificate, switch]
      properties:
        id: {type: string, format: uuid}
        pod_id: {type: string, format: uuid}
        driver: {type: string, enum: [linux, vtep]}
        url: {type: string}
        host: {type: string}
        tunnel_ip: {type: string}
        population: {type: boolean}
        drained: {type: boolean}
        ca_certificate: {type: [string, "null"], description: "PEM, or sha256: and a fingerprint"}
        switch: {anyOf: [{$ref: "#/components/schemas/Switch"}, {type: "null"}]}
        endpoint: {type: [string, "null"], description: "Where other pods reach its WireGuard, if it is behind NAT"}
        public_key: {type: [string, "null"], description: "WireGuard's, once the agent has told it"}
    GatewayChange:
      type: object
      description: "What is left out keeps its value. A new agent needs pod_id, and either join_token or url, credential, host and tunnel_ip."
      properties:
        pod_id: {type: string, format: uuid}
        driver: {type: string, enum: [linux, vtep]}
        url: {type: string}
        host: {type: string}
        tunnel_ip: {type: string}
        population: {type: boolean}
        drained: {type: boolean}
        ca_certificate: {type: [string, "null"], description: "PEM, or sha256: and a fingerprint"}
        switch: {anyOf: [{$ref: "#/components/schemas/Switch"}, {type: "null"}]}
        credential: {type: string, description: "Never read back"}
        endpoint: {type: string, description: "ADDRESS:PORT, or empty for none"}
        join_token: {type: string, description: "Stands for the attributes that it holds"}
    Encryption: {type: [string, "null"], enum: [encrypted, still_clear, clear, null], description: "As the agents tell it"}
    LinkChoice:
      type: object
      required: [pod_ids, encrypted]
      properties:
        pod_ids: {type: array, items: {type: string, format: uuid}}
        encrypted: {type: boolean}
    GatewayLink:
      type: object
      required: [gateway_ids, pod_ids, hosts, encrypted, encryption, handshake_seconds, error]
      properties:
        gateway_ids: {type: array, items: {type: string, format: uuid}}
        pod_ids: {type: array, items: {type: string, format: uuid}}
        hosts: {type: array, items: {type: string}}
        encrypted: {type: boolean, description: "As the operator wants it"}
        encryption: {$ref: "#/components/schemas/Encryption"}
        handshake_seconds: {type: [integer, "null"], description: "How long ago the last handshake was"}
        error: {type: [string, "null"]}
    Switch:
      type: object
      required: [physical_network, ports]
      properties:
        physical_network: {type: string}
        ports: {type: array, items: {type: string}}
        l2gw:
          type: [object, "null"]
          required: [device, interfaces, first_vlan, last_vlan]
          properties:
            device: {type: string}
            interfaces: {type: array, items: {type: string}}
            first_vlan: {type: integer}
            last_vlan: {type: integer}
    GatewayStatus:
      type: object
      required: [gateway_id, drained, wanted, observed, error]
      properties:
        gateway_id: {type: string, format: uuid}
        drained: {type: boolean}
        wanted:
          type: object
          required: [networks]
          properties:
            networks: {type: integer}
        observed:
          type: [object, "null"]
          required: [networks, active, not_ready, missing, stray]
          properties:
            networks: {type: integer}
            active: {type: integer}
            not_ready: {type: array, items: {type: string, format: uuid}}
            missing: {type: array, items: {type: string, format: uuid}}
            stray: {type: array, items: {type: string, format: uuid}}
        error: {type: [string, "null"]}
    Connection:
      type: object
      required: [id, network_id, gateway_id, pod_id, error, port_status, in_sync, wanted, observed]
      properties:
        id: {type: string}
        network_id: {type: string, format: uuid}
        gateway_id: {type: string, format: uuid}
        pod_id: {type: string, format: uuid}
        error: {type: [string, "null"], description: "Why the gateway could not be asked"}
        port_status: {$ref: "#/components/schemas/PortStatus"}
        in_sync: {type: boolean}
        wanted:
          type: [object, "null"]
          required: [role, vni, mtu, udp_port, port_id, vlan, members, remote_macs]
          properties:
            role: {$ref: "#/components/schemas/Role"}
            vni: {type: integer}
            mtu: {type: integer}
            udp_port: {type: [integer, "null"]}
            port_id: {type: [string, "null"], format: uuid}
            vlan: {type: [integer, "null"]}
            members: {type: array, items: {type: string}}
            remote_macs: {type: integer}
        observed:
          type: [object, "null"]
          required: [role, vni, mtu, udp_port, port_id, ready, claim, members_reachable, remote_macs, counters, pending]
          properties:
            role: {$ref: "#/components/schemas/Role"}
            vni: {type: integer}
            mtu: {type: [integer, "null"]}
            udp_port: {type: [integer, "null"]}
            port_id: {type: [string, "null"], format: uuid}
            ready: {type: boolean}
            claim:
              type: [object, "null"]
              required: [number, holder]
              properties:
                number: {type: integer}
                holder: {type: string}
            members_reachable: {type: object, additionalProperties: {type: boolean}}
            remote_macs: {type: integer}
            counters: {$ref: "#/components/schemas/Counters"}
            pending: {type: array, items: {type: string}}
    RemoteConnection:
      type: object
      required: [network_id, gateway_id, pod_id, error, tunnel_ip, wanted, observed]
      properties:
        network_id: {type: string, format: uuid}
        gateway_id: {type: string, format: uuid}
        pod_id: {type: string, format: uuid}
        error: {type: [string, "null"], description: "Why the gateway could not be asked"}
        tunnel_ip: {type: string}
        wanted:
          type: [object, "null"]
          required: [gateway_id, pod_id]
          properties:
            gateway_id: {type: string, format: uuid}
            pod_id: {type: string, format: uuid}
        observed:
          type: [object, "null"]
          required: [in_use, reachable]
          properties:
            in_use: {type: boolean}
            reachable: {type: [boolean, "null"]}
    RemoteMac:
      type: object
      required: [network_id, gateway_id, pod_id, error, mac, in_sync, wanted, observed]
      properties:
        network_id: {type: string, format: uuid}
        gateway_id: {type: string, format: uuid}
        pod_id: {type: string, format: uuid}
        error: {type: [string, "null"], description: "Why the gateway could not be asked"}
        mac: {type: string}
        in_sync: {type: boolean}
        wanted:
          type: [object, "null"]
          required: [ips, pod_id]
          properties:
            ips: {type: array, items: {type: string}}
            pod_id: {type: [string, "null"], format: uuid}
        observed:
          type: [object, "null"]
          required: [ips, pod_id, tunnel_ip]
          properties:
            ips: {type: array, items: {type: string}}
            pod_id: {type: [string, "null"], format: uuid}
            tunnel_ip: {type: string}
    Counters:
      type: object
      required: [sent_packets, sent_bytes, received_packets, received_bytes, rate_limited, rejected]
      properties:
        sent_packets: {type: integer}
        sent_bytes: {type: integer}
        received_packets: {type: integer}
        received_bytes: {type: integer}
        rate_limited: {type: integer}
        rejected: {type: integer}
    NetworkSummary:
      type: object
      required: [id, name, project_id, type, physical_network, segmentation_id, mtu, pod_ids, sync]
      properties:
        id: {type: string, format: uuid}
        name: {type: string}
        project_id: {type: string}
        type: {type: string, enum: [local, vlan, shared_vxlan, mixed_vlan_vxlan, provider, adopted, routed]}
        physical_network: {type: [string, "null"]}
        segmentation_id: {type: [integer, "null"]}
        mtu: {type: integer}
        pod_ids: {type: array, items: {type: string, format: uuid}}
        sync: {$ref: "#/components/schemas/Sync"}
    Network:
      type: object
      required: [id, name, project_id, type, physical_network, segmentation_id, mtu, pod_ids, sync, pods, segments,
        subnets, gateways, tunnels, jobs]
      properties:
        id: {type: string, format: uuid}
        name: {type: string}
        project_id: {type: string}
        type: {type: string, enum: [local, vlan, shared_vxlan, mixed_vlan_vxlan, provider, adopted, routed]}
        physical_network: {type: [string, "null"]}
        segmentation_id: {type: [integer, "null"]}
        mtu: {type: integer}
        pod_ids: {type: array, items: {type: string, format: uuid}}
        sync: {$ref: "#/components/schemas/Sync"}
        pods:
          type: array
          items:
            type: object
            required: [pod_id, region_name, az_name, zones, bottom_id, ports, expires_at, sync]
            properties:
              pod_id: {type: string, format: uuid}
              region_name: {type: string}
              az_name: {type: string}
              zones: {type: array, items: {type: string}}
              bottom_id: {type: [string, "null"]}
              ports: {type: integer}
              expires_at: {anyOf: [{$ref: "#/components/schemas/Time"}, {type: "null"}]}
              sync: {$ref: "#/components/schemas/Sync"}
        segments:
          type: array
          items:
            type: object
            required: [id, pod_id, name, declared, network_type, physical_network, segmentation_id]
            properties:
              id: {type: string, format: uuid}
              pod_id: {type: string, format: uuid}
              name: {type: [string, "null"]}
              declared: {type: boolean}
              network_type: {type: string}
              physical_network: {type: string}
              segmentation_id: {type: [integer, "null"]}
        subnets:
          type: array
          items:
            type: object
            required: [id, name, cidr, segment_id, total, used, used_by_pod]
            properties:
              id: {type: string, format: uuid}
              name: {type: string}
              cidr: {type: string}
              segment_id: {type: [string, "null"], format: uuid, description: "Set on routed networks"}
              total: {type: integer, description: "At most 2^64 - 1"}
              used: {type: integer}
              used_by_pod: {type: object, additionalProperties: {type: integer}}
        gateways:
          type: array
          items:
            type: object
            required: [gateway_id, pod_id, host, driver, tunnel_ip, drained, role, in_sync, remote_macs, counters,
              port_status, error]
            properties:
              gateway_id: {type: string, format: uuid}
              pod_id: {type: string, format: uuid}
              host: {type: string}
              driver: {type: string}
              tunnel_ip: {type: [string, "null"]}
              drained: {type: boolean}
              role: {anyOf: [{$ref: "#/components/schemas/Role"}, {type: "null"}]}
              port_status: {$ref: "#/components/schemas/PortStatus"}
              in_sync: {type: boolean}
              remote_macs: {type: [integer, "null"]}
              counters: {anyOf: [{$ref: "#/components/schemas/Counters"}, {type: "null"}]}
              error: {type: [string, "null"]}
        tunnels:
          type: array
          items:
            type: object
            required: [pod_ids, state, encryption, handshake_seconds]
            properties:
              pod_ids: {type: array, items: {type: string, format: uuid}}
              state: {type: string, enum: [up, down, unknown]}
              encryption: {$ref: "#/components/schemas/Encryption"}
              handshake_seconds: {type: [integer, "null"]}
        jobs: {type: array, items: {$ref: "#/components/schemas/Job"}, description: "The unfinished jobs of the network and its ports, 100 at most"}
    Binding:
      type: object
      required: [id, tenant_id, pod_id, is_binding, zones, created_at, updated_at]
      properties:
        id: {type: string, format: uuid}
        tenant_id: {type: string}
        pod_id: {type: string, format: uuid}
        is_binding: {type: boolean}
        zones:
          description: "The zones that it holds for; null for all of the pod's"
          anyOf: [{type: array, items: {type: string}}, {type: "null"}]
        created_at: {$ref: "#/components/schemas/Time"}
        updated_at: {$ref: "#/components/schemas/Time"}
    NewBinding:
      type: object
      required: [tenant_id, pod_id]
      properties:
        tenant_id: {type: string}
        pod_id: {type: string, format: uuid}
    Routing:
      type: object
      required: [id, resource_type, top_id, bottom_id, pod_id, project_id, managed, created_at, updated_at]
      properties:
        id: {type: integer}
        resource_type: {type: string}
        top_id: {type: string}
        bottom_id: {type: [string, "null"]}
        pod_id: {type: string, format: uuid}
        project_id: {type: string}
        managed: {type: boolean}
        created_at: {$ref: "#/components/schemas/Time"}
        updated_at: {$ref: "#/components/schemas/Time"}
    RoutingChange:
      type: object
      description: "A new routing needs all of these."
      properties:
        resource_type: {type: string}
        top_id: {type: string}
        bottom_id: {type: string}
        pod_id: {type: string, format: uuid}
        project_id: {type: string}
    Job:
      type: object
      required: [id, project_id, type, resource, kind, resource_id, pod_id, status, attempts, error, request_id,
        timestamp, pending_since, next_run]
      properties:
        id: {type: string, format: uuid}
        project_id: {type: string}
        type: {type: string}
        resource: {type: object, additionalProperties: {type: string}}
        kind: {type: string}
        resource_id: {type: string, format: uuid}
        pod_id: {type: string, format: uuid}
        status: {type: string, enum: [NEW, RUNNING, SUCCESS, FAIL]}
        attempts: {type: integer, description: "How many runs in a row have failed"}
        error: {type: [string, "null"]}
        request_id: {type: [string, "null"], description: "The request that last asked for the job"}
        timestamp: {$ref: "#/components/schemas/Time"}
        pending_since: {anyOf: [{$ref: "#/components/schemas/Time"}, {type: "null"}]}
        next_run: {anyOf: [{$ref: "#/components/schemas/Time"}, {type: "null"}]}
    NewJob:
      type: object
      required: [type, project_id, resource]
      properties:
        type: {type: string}
        project_id: {type: string}
        resource: {type: object, additionalProperties: {type: [string, "null"]}, description: "The keys that /jobs/schemas gives for the type"}
    JobSchema:
      type: object
      required: [type, resource]
      properties:
        type: {type: string}
        resource: {type: array, items: {type: string}}
    Router:
      type: object
      required: [id, avoided_pods, hub_pod_id, interfaces]
      properties:
        id: {type: string, format: uuid}
        avoided_pods: {type: array, items: {type: string, format: uuid}}
        hub_pod_id: {type: [string, "null"], format: uuid}
        interfaces:
          type: array
          items:
            type: object
            required: [port_id, home_pod_id]
            properties:
              port_id: {type: string, format: uuid}
              home_pod_id: {type: [string, "null"], format: uuid}
    RouterChange:
      type: object
      required: [avoided_pods]
      properties:
        avoided_pods: {type: array, items: {type: string, format: uuid}}
    Question:
      type: object
      required: [server]
      properties:
        project_id: {type: string}
        server: {type: object, description: "As in Nova's request for a boot"}
        scheduler_hints: {type: object}
    PodChoice:
      type: object
      required: [pod_id, region_name, refusal, binds, pods]
      properties:
        pod_id: {type: [string, "null"], format: uuid}
        region_name: {type: [string, "null"]}
        refusal: {type: [string, "null"]}
        binds: {type: boolean}
        pods:
          type: array
          items:
            type: object
            required: [pod_id, region_name, az_name, zone, is_bound, percent_used, ruled_out_by]
            properties:
              pod_id: {type: string, format: uuid}
              region_name: {type: string}
              az_name: {type: string}
              zone: {type: [string, "null"], description: "Where in the pod the server would go; null if the pod would choose"}
              is_bound: {type: boolean}
              percent_used: {type: integer}
              ruled_out_by:
                type: array
                items:
                  type: object
                  required: [filter, reason]
                  properties:
                    filter: {type: string}
                    reason: {type: string}
    Trace:
      type: object
      required: [flow, verdict, steps]
      properties:
        flow: {type: string}
        verdict: {type: string, enum: [open, blocked, unknown]}
        steps:
          type: array
          items:
            type: object
            required: [status, check, subject, finding, remedy, job]
            properties:
              status: {type: string, enum: [ok, warning, unchecked, failed]}
              check: {type: string}
              subject: {type: string}
              finding: {type: string}
              remedy: {type: [string, "null"]}
              job:
                type: [object, "null"]
                required: [id, kind, attempts, error]
                properties:
                  id: {type: string, format: uuid}
                  kind: {type: string}
                  attempts: {type: integer}
                  error: {type: string}

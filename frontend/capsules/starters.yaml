# Templates for new capsules. Each gets a name and a model, and its tools' paths get the author's address before them.
assistant:
  description: Answers questions.
  instructions: Answer briefly. Say so when you do not know.
lookup:
  description: Looks records up.
  instructions: Answer from the records that you read. Never guess a value.
  tools:
    - name: get_record
      kind: http
      description: Read one record by its id.
      url: /records/{id}
      input_schema: {type: object, properties: {id: {type: string}}, required: [id]}
      permissions: [read]
      summary: Read record {id}
  policy: {mode: read-only}
refunds:
  description: Answers refund requests.
  instructions: Look the order up first. Refund only what was paid.
  tools:
    - name: get_order
      kind: http
      description: Read one order.
      url: /orders/{order_id}
      input_schema: {type: object, properties: {order_id: {type: string}}, required: [order_id]}
      permissions: [read]
      summary: Read order {order_id}
    - name: refund
      kind: http
      description: Send money back to the customer.
      method: POST
      url: /refunds
      input_schema:
        type: object
        properties: {order_id: {type: string}, amount: {type: number, exclusiveMinimum: 0}}
        required: [order_id, amount]
      permissions: [write, external-side-effect]
      risk: high
      summary: Refund {amount:money USD} on order {order_id}
  policy:
    rules:
      - {tool: refund, when: args.amount > 1000, effect: review, quorum: 2, four_eyes: true}
on-call:
  description: Watches a service, and asks to restart it when it is down.
  tools:
    - {name: restart, kind: http, method: POST, url: /restart, permissions: [write], risk: high, summary: Restart the service}
  ooda:
    mode: continuous
    observers: [{name: health, kind: http, url: /health}]
    orienters: [{kind: model}]
    strategies:
      - kind: rules
        rules: [{when: observed.health.severity == 'critical', action: restart, rationale: It keeps failing its check.}]
    actions: [{tool: restart}]

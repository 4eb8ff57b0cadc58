name: on-call
description: Watches the sample shop, and asks to restart it when it is down.
model: {connection: on-call, name: $model}
tools:
  - name: read_logs
    kind: http
    description: Read the shop's latest log lines.
    url: $shop/logs
    permissions: [read]
    summary: Read the shop's logs
  - name: restart_shop
    kind: http
    description: Restart the shop.
    method: POST
    url: $shop/restart
    headers: {Authorization: "Bearer ${secrets.shop_token}"}
    permissions: [write]
    risk: high
    summary: Restart the shop
  - name: break_the_shop
    kind: http
    description: A drill. The shop stops answering until it is restarted.
    method: POST
    url: $shop/break
    headers: {Authorization: "Bearer ${secrets.shop_token}"}
    permissions: [write]
    summary: Break the shop
policy:
  rules: [{tool: break_the_shop, effect: allow}]
ooda:
  mode: continuous
  interval_seconds: 5
  verify_seconds: 1
  observers:
    - {name: shop, kind: http, url: $shop/health, critical_after: 2}
  orienters:
    - kind: memory
    - kind: model
      when: observed.shop.severity == 'critical' || incident != null
  playbooks:
    - name: The shop is down
      source: shop
      steps: Read the logs. Connections that have leaked are freed only by a restart.
  strategies:
    - kind: rules
      rules:
        - when: observed.shop.severity == 'critical'
          action: restart_shop
          rationale: The shop has failed {{ observed.shop.data.consecutive_failures }} checks in a row.
          estimated_impact: Orders and refunds work again.
  actions:
    - tool: restart_shop
      autonomy: approval-required
      cooldown_seconds: 10
      side_effects: [Requests under way are dropped]
      metrics: {down_seconds: output.down_seconds}
    - {tool: break_the_shop, autonomy: human-only}

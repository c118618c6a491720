# The same customers and orders once more, as a Data Vault. A real warehouse would choose one style.
entities:
  - name: dw.hub_customer
    description: Each customer that the CRM or the shop has named.
    pattern: hub
    key: [customer_id]
    columns: {customer_id: bigint}
    loads:
      - from: stage.crm_customer
        map: {customer_id: id}
      - from: stage.shop_order

  - name: dw.hub_order
    pattern: hub
    key: [order_id]
    columns: {order_id: bigint}
    loads:
      - from: stage.shop_order
        map: {order_id: id}

  - name: dw.link_placed
    description: Who placed which order.
    pattern: link
    hubs: [dw.hub_customer, dw.hub_order]
    loads:
      - from: stage.shop_order
        map: {order_id: id}

  - name: dw.sat_customer
    pattern: satellite
    parent: dw.hub_customer
    changed_at: updated_at
    columns: {name: text, city: text, tier: text}
    loads:
      - from: stage.crm_customer
        map: {customer_id: id, name: trim(name)}

  - name: dw.sat_order
    description: Each order's status over time. A cancelled order counts as deleted.
    pattern: satellite
    parent: dw.hub_order
    changed_at: updated_at
    deleted_when: status = 'cancelled'
    columns: {status: text, currency: varchar(3)}
    loads:
      - from: stage.shop_order
        map: {order_id: id}
    tests:
      - accepted: {status: [placed, shipped]}

entities:
  - name: dw.customer
    description: Each version of each customer. Shared by the sales and service areas.
    pattern: history
    key: [customer_id]
    changed_at: updated_at
    columns:
      customer_id: bigint
      name: {type: text, description: Trading name, track: false}
      city: text
      country: varchar(2)
      tier: {type: text, description: Loyalty tier}
    loads:
      - from: stage.crm_customer
        map: {customer_id: id, name: trim(name)}
        where: id > 0  # 0 is the CRM's test account
    tests:
      - not_null: [name, country]

  - name: dw.loyalty_tier
    key: [tier]
    columns:
      tier: text
      discount: decimal(4,2)
    loads:
      - from: stage.crm_loyalty_tier
        map: {tier: code}

  - name: dw.ticket
    pattern: merge
    key: [ticket_id]
    columns:
      ticket_id: bigint
      customer_id: bigint
      topic: text
      opened_at: timestamptz
      closed_at: timestamptz
    loads:
      - from: stage.crm_ticket
        map: {ticket_id: id}

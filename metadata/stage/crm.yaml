entities:
  - name: stage.crm_customer
    source: crm
    extract:
      table: customer
      incremental: {column: updated_at, key: [id]}
    columns:
      id: bigint
      name: text
      city: text
      country: varchar(2)
      tier: text
      updated_at: timestamptz

  - name: stage.crm_loyalty_tier
    source: crm
    extract: {table: loyalty_tier}
    columns:
      code: text
      discount: decimal(4,2)

  - name: stage.crm_ticket
    source: crm
    extract:
      table: ticket
      incremental: {column: updated_at, key: [id]}
    columns:
      id: bigint
      customer_id: bigint
      topic: text
      opened_at: timestamptz
      closed_at: timestamptz
      updated_at: timestamptz

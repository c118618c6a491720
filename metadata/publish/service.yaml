entities:
  - name: publish.delivery_times
    subject_area: service
    loads:
      - sql: |
          select
              depot.city as depot,
              count(*) as parcels,
              max(cast(d.delivered_at as date) - cast(o.placed_at as date)) as slowest_days
          from dw.delivery as d
          join dw.web_order as o on o.order_id = d.order_id
          join dw.depot on depot.depot_id = d.depot_id
          group by depot.city

  - name: publish.open_tickets
    subject_area: service
    loads:
      - sql: |
          select t.ticket_id, t.topic, t.opened_at, c.name as customer, c.tier
          from dw.ticket as t
          join dw.customer as c on c.customer_id = t.customer_id and c.is_current
          where t.closed_at is null

  - name: publish.unshipped_orders
    description: From the Data Vault.
    subject_area: service
    loads:
      - sql: |
          select h.order_id, c.name as customer, o.valid_from as waiting_since
          from dw.link_placed as l
          join dw.hub_order as h on h.hub_order_key = l.hub_order_key
          join dw.sat_order_current as o on o.hub_order_key = l.hub_order_key
          left join dw.sat_customer_current as c on c.hub_customer_key = l.hub_customer_key
          where o.status = 'placed'

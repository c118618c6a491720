entities:
  - name: publish.dim_customer
    subject_area: sales
    loads:
      - sql: |
          select c.customer_id, c.name, c.city, c.country, c.tier, t.discount
          from dw.customer as c
          left join dw.loyalty_tier as t on t.tier = c.tier
          where c.is_current
    tests:
      - unique: [customer_id]

  - name: publish.dim_product
    description: Shared with the inventory area.
    subject_area: sales
    loads:
      - sql: select sku, name, category, list_price from dw.product where is_current

  - name: publish.daily_sales
    description: Orders, revenue and margin of each day, in euros.
    subject_area: sales
    loads:
      - sql: |
          select
              day,
              count(distinct order_id) as orders,
              sum(revenue) as revenue,
              sum(revenue - cost) as margin
          from dw.sale
          group by day

  - name: publish.product_sales
    subject_area: sales
    loads:
      - sql: |
          select p.sku, p.name, p.category, sum(s.quantity) as units, sum(s.revenue) as revenue
          from dw.sale as s
          join publish.dim_product as p on p.sku = s.sku
          group by p.sku, p.name, p.category

  - name: publish.category_sales
    pattern: view
    subject_area: sales
    loads:
      - sql: select category, sum(revenue) as revenue from publish.product_sales group by category

  - name: publish.tier_sales
    description: Each day's revenue, by the tier that the customer had when ordering.
    pattern: partition
    partition_by: day
    subject_area: sales
    loads:
      - sql: |
          select s.day, coalesce(c.tier, 'unknown') as tier, sum(s.revenue) as revenue
          from dw.sale as s
          join dw.customer as c on c.customer_key = s.customer_key
          where s.day >= cast({{ window_start }} as date) and s.day < cast({{ window_end }} as date)
          group by s.day, c.tier

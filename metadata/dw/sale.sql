with orders as (
    select
        o.order_id,
        o.customer_id,
        lookup(dw.customer, o.customer_id, o.placed_at) as customer_key,
        cast(o.placed_at as date) as day,
        -- The bank sends no rates at weekends, so an order takes the last one before it.
        (
            select r.per_euro
            from dw.exchange_rate as r
            where r.currency = o.currency and r.day < cast(o.placed_at as date)
            order by r.day desc
            limit 1
        ) as per_euro
    from dw.web_order as o
    where o.status <> 'cancelled' and o.placed_at < {{ window_end }}
)
select
    o.day,
    o.order_id,
    o.customer_id,
    o.customer_key,
    l.sku,
    l.quantity,
    round(l.amount / o.per_euro, 2) as revenue,
    l.quantity * p.unit_cost as cost
from orders as o
join dw.web_order_line as l on l.order_id = o.order_id
left join dw.product as p on p.sku = l.sku and p.is_current

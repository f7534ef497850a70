CREATE TABLE customers (id bigint PRIMARY KEY, name text, region text NOT NULL);
CREATE TABLE orders (id bigserial PRIMARY KEY, customer_id bigint NOT NULL, cents bigint NOT NULL);

-- The job reads a text column, which the log would otherwise leave out if it is long.
ALTER TABLE customers REPLICA IDENTITY FULL;

INSERT INTO customers VALUES (1, 'Ann', 'north'), (2, 'Bob', 'south');
INSERT INTO orders (customer_id, cents) VALUES (1, 1200), (1, 300), (2, 4500);

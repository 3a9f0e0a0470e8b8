-- SQLite and Postgres both read this. Prices are in cents, and times in seconds since 1970.
create table customers (name text primary key, password_hash text not null);

create table sessions (
  token_hash text primary key,
  customer text not null references customers,
  ends_at double precision not null
);

create table products (sku text primary key, price integer not null, stock integer not null check (stock >= 0));

create table orders (
  id text primary key,
  customer text not null references customers,
  sku text not null references products,
  quantity integer not null,
  total integer not null,
  status text not null default 'open',
  attachment text,
  placed_at double precision not null
);
create index orders_by_customer on orders (customer, placed_at);

insert into products values ('tea', 410, 100), ('teapot', 2990, 3), ('cup', 650, 40);

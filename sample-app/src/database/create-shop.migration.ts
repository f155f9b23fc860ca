import { notifyTrigger } from 'nestjs-pg-queue';
import type { MigrationInterface, QueryRunner } from 'typeorm';

// Any write to the table, even from psql, notifies every pod with the flag's name.
const flagsTrigger = notifyTrigger({ table: 'flags', channel: 'flags', keyColumn: 'name' });

/** The shop's own tables. The queue creates its tables by itself. */
export class CreateShop implements MigrationInterface {
  readonly name = 'CreateShop1798761600000';

  async up(runner: QueryRunner): Promise<void> {
    await runner.query(`
      CREATE TABLE products (
        sku text PRIMARY KEY,
        name text NOT NULL,
        price_cents integer NOT NULL,
        stock integer NOT NULL CHECK (stock >= 0)
      );
      CREATE TABLE orders (
        id serial PRIMARY KEY,
        reference text NOT NULL UNIQUE DEFAULT gen_random_uuid(),
        tenant text NOT NULL,
        email text NOT NULL,
        sku text NOT NULL REFERENCES products,
        quantity integer NOT NULL,
        shipping_cents integer NOT NULL DEFAULT 0,
        total_cents integer NOT NULL,
        status text NOT NULL,
        placed_at timestamptz NOT NULL DEFAULT now()
      );
      CREATE TABLE payments (
        id serial PRIMARY KEY,
        order_id integer NOT NULL REFERENCES orders,
        amount_cents integer NOT NULL
      );
      CREATE TABLE shipments (
        order_id integer PRIMARY KEY REFERENCES orders,
        payment_id integer NOT NULL REFERENCES payments,
        parcels integer NOT NULL
      );
      CREATE TABLE flags (name text PRIMARY KEY, enabled boolean NOT NULL);
      CREATE TABLE sent_emails (key text PRIMARY KEY, recipient text NOT NULL, subject text NOT NULL);
      CREATE TABLE received_webhooks (
        delivery text PRIMARY KEY,
        tenant text NOT NULL,
        event text NOT NULL,
        received_at timestamptz NOT NULL DEFAULT now()
      );
      CREATE TABLE daily_sales (day date PRIMARY KEY, orders integer NOT NULL, cents bigint NOT NULL);

      INSERT INTO products VALUES ('MUG', 'Mug', 1250, 100), ('KETTLE', 'Kettle', 4900, 2);
      INSERT INTO flags VALUES ('free-shipping', false), ('mail-outage', false), ('carrier-strike', false);
    `);
    await runner.query(flagsTrigger.up);
  }

  async down(runner: QueryRunner): Promise<void> {
    await runner.query(flagsTrigger.down);
    await runner.query(`
      DROP TABLE daily_sales, received_webhooks, sent_emails, flags, shipments, payments, orders, products
    `);
  }
}

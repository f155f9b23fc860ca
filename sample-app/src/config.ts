import { z } from 'zod';

/** The environment, checked once at start. */
export const config = z
  .object({
    DATABASE_URL: z.url(),
    HOST: z.string().default('127.0.0.1'),
    PORT: z.coerce.number().int().positive().default(3000),
    /** `false` on pods that only serve requests and enqueue. */
    WORKERS: z.stringbool().default(true),
    /** Short, so that you can watch a refund. A real shop would wait for days. */
    CARRIER_TIMEOUT_SECONDS: z.coerce.number().int().positive().default(30),
    /** `true` adds made-up jobs, so that the dashboard has something to show. */
    TRAFFIC: z.stringbool().default(false),
  })
  .parse(process.env);

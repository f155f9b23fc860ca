import { defineQueue } from 'nestjs-pg-queue';
import { z } from 'zod';

const schema = z.object({ orderId: z.int(), to: z.email() });

export const OrderEmail = defineQueue('order-email', { schema });
export type OrderEmail = z.infer<typeof schema>;

import { z } from 'zod';

/** The name of a tenant, flag or queue, as it appears in a URL. */
export const slug = z.string().regex(/^[a-z0-9-]{1,40}$/, 'Use 1 to 40 of a-z, 0-9 and "-"');

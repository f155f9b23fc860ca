/** Something that this process's code defines for the whole cluster, for as long as it lives. */
export interface Declaration {
  kind: string;
  name: string;
  definition: object;
}

import { Column, Entity, PrimaryColumn } from 'typeorm';

@Entity('flags')
export class Flag {
  @PrimaryColumn('text')
  name!: string;

  @Column('boolean')
  enabled!: boolean;
}

create table notes (version integer not null, body text not null);
insert into notes values (0, '');

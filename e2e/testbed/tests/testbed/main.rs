mod control_plane;
mod fixtures;
mod manifest;
mod moving;
mod process;
mod programs;
mod provider;
mod stand_in;

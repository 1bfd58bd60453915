mod arithmetic;
mod rows;
mod stamps;

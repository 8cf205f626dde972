"""The multi-view method of Čech, Franc, Uřičář and Matas 2016."""
